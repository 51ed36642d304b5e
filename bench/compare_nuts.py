#!/usr/bin/env python3
"""Run Kiln's NUTS and then its peers', and print a table.

    bench/compare_nuts.py posteriors --peers numpyro cmdstan    least ESS a second on posteriordb
    bench/compare_nuts.py leapfrog --device cuda                a leapfrog on a logistic regression

The peers run under this Python. The first needs KILN_POSTERIORDB, and CMDSTAN to build programs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CONVERGED = 1.05  # a peer with a larger R-hat has a meaningless ESS

Record = dict[str, Any]


def run(*command: object) -> list[Record]:
    """Return the lines of JSON that a program prints, and show them as they come."""
    records = []
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as program:
        for line in program.stdout or ():
            print(line, end="", file=sys.stderr)
            records.append(json.loads(line))
    if not records:
        sys.exit(f"error: no results from {' '.join(map(str, command))}")
    return records


def print_table(rows: list[list[str]]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(row) + " |")


def speed(record: Record) -> float:
    return float(record["ess"] / record["seconds"])


def print_speeds(ours: list[Record], peers: dict[str, dict[str, Record]]) -> None:
    rows = [["posterior", "mean error", "sd error", "R-hat", "divergent", "Kiln ESS/s"]]
    rows[0] += [heading for peer in peers for heading in (f"{peer} ESS/s", "ratio")]
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for own in ours:
        row = [own["posterior"], f"{own['mean_error']:.1f}", f"{own['sd_error']:.1%}"]
        row += [f"{own['r_hat']:.3f}", str(own["divergences"]), f"{speed(own):,.0f}"]
        for peer, records in peers.items():
            theirs = records.get(own["posterior"])
            if theirs and theirs["r_hat"] <= CONVERGED:
                ratios[peer].append(speed(own) / speed(theirs))
                row += [f"{speed(theirs):,.0f}", f"{ratios[peer][-1]:.1f}"]
            else:
                row += [f"R-hat {theirs['r_hat']:.2f}" if theirs else "", ""]
        rows.append(row)
    print_table(rows)
    print(f"\nKiln matches {sum(own['passes'] for own in ours)} of {len(ours)} references.")
    for peer, found in ratios.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"Against {peer}: a geometric mean of {mean:.1f} over {len(found)} posteriors.")


def compare_posteriors(given: argparse.Namespace) -> bool:
    common = ["--threads", given.threads, "--seed", given.seed]
    with tempfile.TemporaryDirectory() as folder:
        ours = run(given.build / "bench/sample", *common, "--stream", folder, *given.names)
    common += ["--dense"] * given.dense + [own["posterior"] for own in ours]
    peers = {}
    for peer in given.peers:
        own = ["--programs", given.programs or given.build / "stan"] if peer == "cmdstan" else []
        records = run(sys.executable, HERE / f"peers/{peer}_nuts.py", *own, *common)
        peers[peer] = {record["posterior"]: record for record in records}
    print_speeds(ours, peers)
    return all(own["passes"] for own in ours)


def compare_leapfrogs(given: argparse.Namespace) -> bool:
    case = f"logistic:rows={given.rows}:columns={given.columns}"
    length = given.transitions
    (ours,) = run(given.build / "bench/leapfrogs", given.device, case, 3 * length, 10 * length)
    script = HERE / "peers/numpyro_leapfrogs.py"
    theirs = run(sys.executable, script, given.device, given.rows, given.columns, length)
    rows = [["system", "leapfrog, µs", "leapfrogs a draw", "integrator alone, µs"]]
    for each in [ours, *theirs]:
        name = f"NumPyro, {each['spelling']}" if "spelling" in each else "Kiln"
        bare = f"{each['bare_us']:.0f}" if "bare_us" in each else ""
        rows.append([name, f"{each['leapfrog_us']:.0f}", f"{each['leapfrogs_a_draw']:.1f}", bare])
    print_table(rows)
    ratio = min(each["leapfrog_us"] for each in theirs) / ours["leapfrog_us"]
    print(f"\nOn {theirs[0]['device']}, NumPyro's fastest takes {ratio:.2f} times as long.")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    commands = parser.add_subparsers(required=True)
    posteriors = commands.add_parser("posteriors")
    posteriors.set_defaults(compare=compare_posteriors)
    posteriors.add_argument("--names", nargs="+", default=[], help="default: all")
    posteriors.add_argument(
        "--peers", nargs="*", choices=["numpyro", "cmdstan"], default=["numpyro"]
    )
    posteriors.add_argument("--threads", type=int, default=min(4, len(os.sched_getaffinity(0))))
    posteriors.add_argument("--seed", type=int, default=0)
    posteriors.add_argument("--dense", action="store_true", help="give the peers a dense metric")
    posteriors.add_argument("--programs", type=Path, help="CmdStan's (default: BUILD/stan)")
    leapfrog = commands.add_parser("leapfrog")
    leapfrog.set_defaults(compare=compare_leapfrogs)
    leapfrog.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    leapfrog.add_argument("--rows", type=int, default=1_000_000)
    leapfrog.add_argument("--columns", type=int, default=64)
    leapfrog.add_argument("--transitions", type=int, default=200, help="that NumPyro is timed on")
    given = parser.parse_args()
    return 0 if given.compare(given) else 1


if __name__ == "__main__":
    sys.exit(main())
