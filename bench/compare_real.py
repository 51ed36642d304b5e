#!/usr/bin/env python3
"""Time Kiln and NumPyro on the real models, with the same data, and print the ratios.

    bench/compare_real.py --device cuda --json real.json
    bench/compare_real.py --device cuda --json real.json --run kiln scvi dmm
    bench/compare_real.py --scale 0.002
    bench/compare_real.py --run check

Figures that the JSON file holds stay until they are measured again, so one side can be run alone.
`real --help` lists the models and their sizes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chart
from compare import HERE, Record, Systems, format_row, print_progress, ratio, ratios, records, save

SUITES = {
    "six": ["scvi", "cell2loc", "bpmf", "pyrocov", "svgp", "dmm"],
    "four": ["cnn", "gp", "hmm", "transformer"],
    "others": ["irt", "deep_gamma", "mmm", "flow"],
}
STAGES = ["check", "kiln", "numpyro"]


def parse_arguments() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("cases", nargs="*", default=list(SUITES), help="cases, or the suites six, four and others")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--scale", type=float, default=1.0, help="multiplies the rows, but no batch or network")
    add("--tf32", action="store_true", help="on both sides")
    add("--seconds", type=float, default=0.5, help="how long to time each case")
    add("--run", default=",".join(STAGES), help="some of %(default)s; or none, to print the file")
    add("--real", type=Path, default=HERE.parent / "build/bench/real", help="Kiln's program")
    add("--json", type=Path, help="keep the results here, after each one")
    add("--svg", type=Path, help="draw the ratios here")
    arguments = parser.parse_args()
    arguments.run = set(arguments.run.split(",")) - {"none"}
    if unknown := arguments.run - set(STAGES):
        parser.error(f"--run has no stage named {', '.join(sorted(unknown))}")
    if arguments.run and not arguments.real.is_file():
        parser.error(f"{arguments.real} does not exist; build Kiln, or give --real")
    words = [name for word in arguments.cases for name in SUITES.get(word, [word])]
    arguments.cases = list(dict.fromkeys(words))
    return arguments


def kiln(arguments: argparse.Namespace) -> list[str]:
    command = [str(arguments.real.resolve()), "--device", arguments.device]
    command += ["--workers", "1"] if arguments.device == "cuda" else []
    return [*command, "--scale", str(arguments.scale)]


def peer(script: str) -> list[str]:
    return [sys.executable, str(HERE / "peers" / script)]


def all_succeed(commands: list[list[str]]) -> bool:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not any(list(pool.map(subprocess.call, commands)))


def losses_match(arguments: argparse.Namespace) -> bool:
    models = dict.fromkeys(case.split(":")[0] for case in arguments.cases)
    with tempfile.TemporaryDirectory() as folder:
        files = {model: f"{folder}/{model}" for model in models}
        snapshots = [[*kiln(arguments), "--tiny", "--snapshot", f, m] for m, f in files.items()]
        matches = [[*peer("match_real.py"), file] for file in files.values()]
        return all_succeed(snapshots) and all_succeed(matches)


def run(system: str, arguments: argparse.Namespace) -> Iterator[Record]:
    timing = ["--seconds", str(arguments.seconds), *(["--tf32"] if arguments.tf32 else [])]
    if system == "kiln":
        yield from records([*kiln(arguments), *timing, "--json", *arguments.cases])
        return
    with tempfile.TemporaryDirectory() as folder:
        files = {case: f"{folder}/{case}" for case in arguments.cases}
        if all_succeed([[*kiln(arguments), "--write", f, case] for case, f in files.items()]):
            options = ["--device", arguments.device, *timing]
            yield from records([*peer("numpyro_real.py"), *options, *files.values()])


def open_report(arguments: argparse.Namespace) -> Record:
    setting = {key: getattr(arguments, key) for key in ("device", "scale", "tf32")}
    if not (arguments.json and arguments.json.exists()):
        return setting | {"results": {}}
    report = json.loads(arguments.json.read_text())
    held = {key: report.get(key) for key in setting}
    if arguments.run and held != setting:
        sys.exit(f"error: {arguments.json} holds figures for {held}; name another file")
    return report


def print_table(results: dict[str, Systems]) -> None:
    def cell(row: Systems, system: str, field: str, unit: float = 1) -> str:
        return f"{row[system][field] / unit:,.1f}" if system in row else "-"

    heads = ["kiln µs", "numpyro µs", "ratio", "cold s", "kiln MB", "numpyro MB"]
    print(format_row("case", heads))
    for name, row in results.items():
        cells = [cell(row, "kiln", "step_us"), cell(row, "numpyro", "step_us")]
        cells += [f"{value:.2f}" if (value := ratio(row)) else "-", cell(row, "kiln", "start_s")]
        cells += [cell(row, system, "memory_bytes", 1e6) for system in ("kiln", "numpyro")]
        print(format_row(name, cells))
    found = ratios(results)
    for suite, names in SUITES.items():
        if all(name in found for name in names):
            print(f"the {suite} ({' '.join(names)}): {chart.summary([found[n] for n in names])}")


def main() -> int:
    arguments = parse_arguments()
    report = open_report(arguments)
    if "check" in arguments.run and not losses_match(arguments):
        sys.exit("error: Kiln's and NumPyro's losses were not shown to match, so nothing was timed")
    results, missing = report["results"], 0
    for system in (stage for stage in STAGES[1:] if stage in arguments.run):
        for case in arguments.cases:  # a failure must not leave the old figure standing
            results.setdefault(case, {}).pop(system, None)
        save(report, arguments.json)
        for record in run(system, arguments):
            results[record["case"]][system] = record
            print_progress(record, results)
            save(report, arguments.json)
        missing += sum(system not in results[case] for case in arguments.cases)
    if results:
        print_table(results)
    if arguments.svg and (found := ratios(results)):
        caption = f"One SVI step; {results[next(iter(found))]['numpyro']['hardware']}"
        title = "Kiln's speed as a multiple of NumPyro's"
        arguments.svg.write_text(chart.draw(title, caption, found), encoding="utf-8")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
