#!/usr/bin/env python3
"""Scores a command of Kiln's on posteriors whose answers are known.

    KILN_HARD_POSTERIORS=FOLDER bench/hard.py [--build DIR] [--seeds N] [--only A,B] svi [FLAG ...]

Each posterior is a sub-folder with a model.c, one data.* file, and a reference.csv of name, mean
and sd. A fit is right if every mean is within 0.25 sd and every sd within 25%, and far off if one
is out by 0.5 sd or 35%. The exit status is 1 if a fit failed, or was far off without a warning.
"""

import argparse
import csv
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

RIGHT = (0.25, 0.25)
FAR_OFF = (0.5, 0.35)
ROOT = Path(__file__).resolve().parent.parent


class Error(NamedTuple):
    size: float
    name: str


def read_moments(path: Path) -> dict[str, tuple[float, float]]:
    with path.open(newline="") as table:
        rows = list(csv.DictReader(table))
    return {row["name"]: (float(row["mean"]), float(row["sd"])) for row in rows}


def largest_errors(summary: Path, reference: Path) -> tuple[Error, Error]:
    """Of a mean, in reference sds, and of an sd, as a share."""
    found = read_moments(summary)
    means, sds = [], []
    for name, (mean, sd) in read_moments(reference).items():
        means.append(Error((found[name][0] - mean) / sd, name))
        sds.append(Error(found[name][1] / sd - 1, name))

    def size(error: Error) -> float:
        return abs(error.size) if math.isfinite(error.size) else math.inf

    return max(means, key=size), max(sds, key=size)


def compile_model(source: Path, build: Path, program: Path) -> None:
    include = [f"-I{ROOT / 'include'}", f"-I{build / 'include'}"]
    link = [f"-L{build}", f"-Wl,-rpath,{build}", "-lkiln", "-lm"]
    subprocess.run(["cc", *include, source, *link, "-o", program], check=True)


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def score(posterior: Path, command: list[str], out: Path) -> str:
    """Prints a line about one fit, and returns its verdict."""
    data = next(posterior.glob("data.*"))
    began = cpu_seconds()
    ran = subprocess.run(
        [*command, "--data", data, "--out", out], capture_output=True, text=True, check=False
    )
    if ran.returncode not in (0, 3):
        print(f"{posterior.name:16} failed: {ran.stderr.strip()[-300:]}")
        return "failed"
    mean, sd = largest_errors(out / "summary.csv", posterior / "reference.csv")
    right = abs(mean.size) < RIGHT[0] and abs(sd.size) < RIGHT[1]
    near = abs(mean.size) < FAR_OFF[0] and abs(sd.size) < FAR_OFF[1]
    verdict = "right" if right else "off" if near else "far off"
    verdict += ", warned" if "warning:" in ran.stderr else ""
    steps = re.search(r"(\d+) steps", ran.stderr)
    print(
        f"{posterior.name:16} {verdict:15} mean {mean.size:+.2f} ({mean.name}), "
        f"sd {sd.size:+.0%} ({sd.name}); {steps[0] if steps else 'no steps'}, "
        f"{cpu_seconds() - began:.1f} CPU s",
        flush=True,
    )
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", type=lambda names: names.split(","))
    parser.add_argument("command", nargs=argparse.REMAINDER)
    asked = parser.parse_args()
    folder = os.environ.get("KILN_HARD_POSTERIORS")
    references = sorted(Path(folder).glob("*/reference.csv")) if folder else []
    posteriors = [r.parent for r in references if not asked.only or r.parent.name in asked.only]
    if not posteriors or not asked.command:
        parser.error("give a command, and a folder with such posteriors in KILN_HARD_POSTERIORS")

    verdicts: Counter[str] = Counter()
    always_right = 0
    for posterior in posteriors:
        with tempfile.TemporaryDirectory() as scratch:
            program = Path(scratch, "model")
            compile_model(posterior / "model.c", asked.build.resolve(), program)
            command = [str(program), *asked.command, "--seed"]
            own = [
                score(posterior, [*command, str(seed)], Path(scratch, f"fit{seed}"))
                for seed in range(asked.seeds)
            ]
        verdicts.update(own)
        always_right += all(verdict.startswith("right") for verdict in own)
    print(f"{always_right} of {len(posteriors)} are right on every seed")
    print("; ".join(f"{verdict}: {count}" for verdict, count in sorted(verdicts.items())))
    return 1 if verdicts["failed"] or verdicts["far off"] else 0


if __name__ == "__main__":
    sys.exit(main())
