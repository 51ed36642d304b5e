#!/usr/bin/env python3
"""Times a normal model with crossed intercepts in Kiln and in GPBoost.

    bench/compare_gpboost.py PROGRAM DATA --outcome y --columns x0,x1 --groups student,lecturer

PROGRAM is that model in Kiln, and DATA a CSV or safetensors file. Kiln's time is that of its whole
`svi` command with a warm kernel cache. GPBoost's is that of its fit alone, on data in memory.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import gpboost
import numpy as np
import pandas as pd
from safetensors.numpy import load_file


def seconds(run: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of all cores together."""
    began, used = time.perf_counter(), sum(os.times()[:4])
    run()
    return time.perf_counter() - began, sum(os.times()[:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("program", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--outcome", required=True)
    parser.add_argument("--columns", required=True, type=lambda names: names.split(","))
    parser.add_argument("--groups", required=True, type=lambda names: names.split(","))
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    is_csv = asked.data.suffix == ".csv"
    table = pd.read_csv(asked.data) if is_csv else pd.DataFrame(load_file(asked.data))
    design = np.column_stack([np.ones(len(table)), table[asked.columns]])
    outcome, groups = table[asked.outcome].to_numpy(float), table[asked.groups].to_numpy()

    def kiln() -> None:
        command = [asked.program.resolve(), "svi", "--data", asked.data, "--refine", "never"]
        subprocess.run(command, capture_output=True, check=True)

    def peer() -> None:
        gpboost.GPModel(group_data=groups, likelihood="gaussian").fit(y=outcome, X=design)

    kiln()
    times = [(seconds(kiln), seconds(peer)) for _ in range(asked.repeats)]
    for name, own in zip(("Kiln", "GPBoost"), zip(*times, strict=True), strict=True):
        wall, cpu = map(statistics.median, zip(*own, strict=True))
        print(f"{name:8} {wall:.2f} s, {cpu:.2f} CPU s")


if __name__ == "__main__":
    main()
