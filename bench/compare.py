#!/usr/bin/env python3
"""Run Kiln and then each installed peer on the same cases, and print the ratios of step times.

    bench/compare.py --device cuda --json gpu.json --svg gpu.svg workloads
    bench/compare.py --scale 0.02 --peers numpyro cliffs logistic:columns=10
    bench/compare.py --load gpu.json --svg gpu.svg

The peers run under this Python. `steps --help` lists the workloads and their settings.
"""

import argparse
import importlib.util
import json
import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chart

HERE = Path(__file__).resolve().parent
PEERS = ["pyro", "numpyro"]
SIZES = ["rows", "columns", "groups", "components", "precision"]
SUITES = {
    "workloads": [
        "logistic",
        "minibatch",
        "multilevel",
        "multilevel_few",
        "mixture",
        "local",
        "counts:tf32",
        "schools",
        "vae:tf32",
    ],
    "cliffs": [
        "logistic:columns=3",
        "logistic:columns=37",
        "logistic:columns=500",
        "logistic:likelihood=student_t",
        "logistic:particles=4",
        "logistic:precision=64",
        "multilevel:skewed",
        "multilevel:crossed",
        "multilevel:likelihood=negative_binomial",
        "multilevel:particles=4",
        "multilevel:precision=64",
        "mixture:components=3",
        "mixture:components=40",
    ],
}

Record = dict[str, Any]
Systems = dict[str, Record]  # what each system reported for one case


def parse_arguments() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("cases", nargs="*", default=["workloads"], help="cases, or the suites workloads and cliffs")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--scale", type=float, default=1.0, help="multiplies the rows")
    add("--workers", type=int, help="Kiln's; by default it chooses")
    add("--peers", help="numpyro, pyro, both with a comma, or none; by default those installed")
    add("--steps", type=Path, default=HERE.parent / "build/bench/steps", help="Kiln's program")
    add("--json", type=Path, help="write the results here, after each one")
    add("--svg", type=Path, help="draw the ratios here")
    add("--load", type=Path, help="take the results from this file, and run nothing")
    arguments = parser.parse_args()
    installed = [peer for peer in PEERS if importlib.util.find_spec(peer)]
    asked = arguments.peers.split(",") if arguments.peers else installed
    arguments.peers = [peer for peer in asked if peer != "none"]
    if absent := set(arguments.peers) - set(installed):
        parser.error(f"{sys.executable} has no peer named {', '.join(sorted(absent))}")
    if not arguments.load and not arguments.steps.is_file():
        parser.error(f"{arguments.steps} does not exist; build Kiln, or give --steps")
    return arguments


def records(command: list[str]) -> Iterator[Record]:
    """Yield a command's records as it prints them. Its errors go straight to the terminal."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or []:
            if line.startswith("{"):
                yield json.loads(line)


def run(system: str, arguments: argparse.Namespace, names: list[str]) -> Iterator[Record]:
    if system == "kiln":
        command = [str(arguments.steps.resolve())]
        command += ["--workers", str(arguments.workers)] if arguments.workers else []
    else:
        command = [sys.executable, str(HERE / "peers" / f"{system}_steps.py")]
    command += ["--device", arguments.device, "--scale", str(arguments.scale), *names]
    return records(command)


def ratio(systems: Systems) -> float | None:
    """The faster peer's step time over Kiln's."""
    peers = [record["step_us"] for system, record in systems.items() if system != "kiln"]
    return min(peers) / systems["kiln"]["step_us"] if peers and "kiln" in systems else None


def ratios(results: dict[str, Systems]) -> dict[str, float]:
    return {name: value for name, systems in results.items() if (value := ratio(systems))}


def format_row(name: str, cells: list[str]) -> str:
    return f"{name:40}" + "".join(f"{cell:>12}" for cell in cells)


def print_table(results: dict[str, Systems], systems: list[str]) -> None:
    found = ratios(results)
    print(format_row("case", [*(f"{s} µs" for s in systems), "ratio", "passes", "memory"]))
    for name, row in results.items():
        cells = [f"{row[s]['step_us']:,.1f}" if s in row else "failed" for s in systems]
        cells.append(f"{found[name]:.2f}" if name in found else "")
        if "kiln" in row:
            cells += [str(row["kiln"]["plate_passes"]), f"{row['kiln']['memory_ratio']:.2f}"]
        print(format_row(name, cells))
    if found:
        worst = min(found, key=found.__getitem__)
        print(f"{chart.summary(found.values())}; lowest {found[worst]:.2f} ({worst})")


def print_progress(record: Record, results: dict[str, Systems]) -> None:
    line = f"{record['system']:8}{record['case']:40}{record['step_us']:12,.1f} µs"
    if value := ratio(results[record["case"]]):
        mean = statistics.geometric_mean(ratios(results).values())
        line += f"   ratio {value:6.2f}   geometric mean so far {mean:.2f}"
    print(line, file=sys.stderr, flush=True)


def save(report: Record, path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(report, indent=1) + "\n")


def compare(arguments: argparse.Namespace) -> Record:
    names = list(dict.fromkeys(n for word in arguments.cases for n in SUITES.get(word, [word])))
    results: dict[str, Systems] = {name: {} for name in names}
    report = {
        "device": arguments.device,
        "scale": arguments.scale,
        "hardware": f"{len(os.sched_getaffinity(0))} {platform.machine()} cores",
        "systems": ["kiln", *arguments.peers],
        "results": results,
    }
    for system in report["systems"]:
        for record in run(system, arguments, names):
            row = results[record["case"]]
            if any(record[size] != other[size] for other in row.values() for size in SIZES):
                print(f"error: {system} ran {record['case']} at another size", file=sys.stderr)
                continue
            row[system] = record
            if arguments.device == "cuda":
                report["hardware"] = record.get("hardware", "GPU")
            print_progress(record, results)
            save(report, arguments.json)
    return report


def main() -> int:
    arguments = parse_arguments()
    report = json.loads(arguments.load.read_text()) if arguments.load else compare(arguments)
    results, systems = report["results"], report["systems"]
    print_table(results, systems)
    if arguments.svg:
        if not ratios(results):
            sys.exit("error: no case has a time from both Kiln and a peer, so there is no chart")
        peers = " or ".join({"numpyro": "NumPyro", "pyro": "Pyro"}[peer] for peer in systems[1:])
        caption = f"One SVI step; {report['hardware']}; scale {report['scale']:g}"
        title = f"Kiln's speed as a multiple of the fastest spelling in {peers}"
        arguments.svg.write_text(chart.draw(title, caption, ratios(results)), encoding="utf-8")
    return 0 if all(len(row) == len(systems) for row in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
