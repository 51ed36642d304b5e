#!/usr/bin/env python3
"""Loads large CSV files with Kiln and with pandas' default reader, and compares time and memory.

Each load is a process of its own, and reads from the page cache. A time is the least of the
repeats. The two readers must agree on the rows, the levels and the sum of the numbers.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

Result = dict[str, float]


BLOCK_ROWS = 200_000


def mixed(rng: Generator, rows: int) -> pd.DataFrame:
    """Ids, labels, counts, and measurements of several precisions, some of them missing."""
    return pd.DataFrame(
        {
            "id": rng.integers(10**11, 10**12, rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "shop": [f"shop-{i}" for i in rng.integers(0, 20_000, rows)],
            "treated": rng.integers(0, 2, rows),
            "visits": rng.poisson(8, rows),
            "price": rng.lognormal(3, 1, rows).round(2),
            "age": np.where(rng.random(rows) < 0.05, np.nan, rng.uniform(18, 90, rows).round(1)),
            "x1": rng.normal(size=rows).round(6),
            "x2": rng.normal(size=rows).round(6),
            "y": rng.normal(size=rows),
        }
    )


def doubles(rng: Generator, rows: int) -> pd.DataFrame:
    """Full precision, where the text is 2.5 times the size of the arrays."""
    return pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")


def counts(rng: Generator, rows: int) -> pd.DataFrame:
    """Short cells, where the arrays are three times the size of the text."""
    return pd.DataFrame(rng.poisson(10, size=(rows, 20))).add_prefix("n")


TABLES: dict[str, Callable[[Generator, int], pd.DataFrame]] = {
    "mixed": mixed,
    "doubles": doubles,
    "counts": counts,
}


def write_files(table: str, size: float, whole: Path, tenth: Path) -> None:
    """Repeats one block of rows, since writing with pandas is far slower than reading."""
    text = TABLES[table](np.random.default_rng(1), BLOCK_ROWS).to_csv(index=False).encode()
    header, *lines = text.splitlines(keepends=True)
    rows = math.ceil(size / 10 / len(text) * BLOCK_ROWS)
    block = b"".join(lines)
    for path, count in ((whole, 10 * rows), (tenth, rows)):
        with path.open("wb") as file:
            file.write(header)
            for _ in range(count // BLOCK_ROWS):
                file.write(block)
            file.writelines(lines[: count % BLOCK_ROWS])


def load_with_pandas(path: Path) -> Result:
    wall, cpu = time.perf_counter(), time.process_time()
    frame = pd.read_csv(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    status = Path("/proc/self/status").read_text()
    numeric = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name])]
    return {
        "wall": wall,
        "cpu": cpu,
        "peak": 1024 * int(status.split("VmHWM:")[1].split()[0]),
        "rows": len(frame),
        "levels": sum(frame[name].nunique() for name in frame if name not in numeric),
        "sum": sum(float(frame[name].astype(float).sum()) for name in numeric),
    }


def measure(command: list[str | Path], repeats: int, clock: str) -> Result:
    runs: list[Result] = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return min(runs, key=lambda run: run[clock])


def compare(table: str, folder: Path, options: argparse.Namespace) -> str:
    whole, tenth = folder / "whole.csv", folder / "tenth.csv"
    write_files(table, options.megabytes * 1e6, whole, tenth)
    clock = options.clock
    kiln = measure([options.program, whole], options.repeats, clock)
    short = measure([options.program, tenth], options.repeats, clock)
    pandas = measure([sys.executable, __file__, "--pandas", whole], options.repeats, clock)
    for key in ("rows", "levels", "sum"):
        if not math.isclose(kiln[key], pandas[key], rel_tol=1e-9 if key == "sum" else 0):
            sys.exit(f"{table}: Kiln's {key} is {kiln[key]}, but that of pandas is {pandas[key]}")
    cells = [
        f"`{table}`",
        f"{whole.stat().st_size / 1e6:,.0f} MB",
        f"{kiln['rows']:,}",
        f"{kiln[clock]:.2f} s",
        f"{pandas[clock]:.2f} s",
        f"{pandas[clock] / kiln[clock]:.1f}",
        f"{short[clock]:.3f} s",
        f"{kiln[clock] / short[clock]:.1f}",
        f"{kiln['arrays'] / 1e6:,.0f} MB",
        f"{kiln['peak'] / kiln['arrays']:.2f}",
        f"{pandas['peak'] / kiln['arrays']:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build/bench/load")
    parser.add_argument("--pandas", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.pandas:
        print(json.dumps(load_with_pandas(options.pandas)))
        return
    print(f"pandas {pd.__version__}, {options.clock} time\n")
    names = ["table", "file", "rows", "Kiln", "pandas", "ratio", "Kiln, a tenth", "whole / tenth"]
    names += ["arrays", "Kiln's peak / arrays", "pandas' peak / arrays"]
    print(f"| {' | '.join(names)} |\n|{' --- |' * len(names)}")
    with tempfile.TemporaryDirectory() as folder:
        for table in options.tables:
            print(compare(table, Path(folder), options), flush=True)


if __name__ == "__main__":
    main()
