#!/usr/bin/env python3
"""Run 64 chains of Kiln's hmc and of its peers, and print their least ESS a second.

    bench/compare_hmc.py --insteval FILE.csv        on a GPU, with NumPyro and BlackJAX
    bench/compare_hmc.py --device cpu --scale 0.002 --systems kiln

InstEval is lme4's, with the outcome y, numeric columns x0 to x2, and the factors s, d and dept.
All systems make the same draws after the same warm-up. The time includes that warm-up, and for
Kiln binding the data and its guide's fit, but no diagnostics. Only a cold time includes compiling.
The peers compile side by side, and then all run one at a time. If a peer's draws outlast
--patience, it stops early, and its ESS and the time of its draws are scaled up to the full length.
"""

import argparse
import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

HERE = Path(__file__).resolve().parent
CHAINS = 64
SYSTEMS = ["kiln", "blackjax", "numpyro"]
LENGTHS = {"logistic": (150, 2000), "insteval": (150, 1000), "ratings": (60, 150)}

Arrays = dict[str, np.ndarray]


def logistic(asked: argparse.Namespace) -> Arrays:
    random = np.random.default_rng(0)
    x = random.standard_normal((int(1e6 * asked.scale), 64), np.float32)
    eta = x @ (random.standard_normal(64, np.float32) / 8)
    return {"x": x, "y": (random.logistic(size=len(x)) < eta).astype(np.float32)}


def insteval(asked: argparse.Namespace) -> Arrays:
    table: Any = np.genfromtxt(asked.insteval, delimiter=",", names=True, dtype=np.float32)
    table = table[: max(int(len(table) * asked.scale), 3000)]
    a, b, c = (np.unique(table[name], return_inverse=True)[1] for name in ("s", "d", "dept"))
    x = np.stack([table[f"x{i}"] for i in range(3)], 1)
    return {"x": x, "y": table["y"], "a": a, "b": b, "c": c}


def ratings(asked: argparse.Namespace) -> Arrays:
    """Users and films in MovieLens's proportions, both skewed, with a property of each user."""
    random = np.random.default_rng(0)
    rows, users, films = (max(int(asked.scale * n), 60) for n in (3_000_000, 18_750, 7_875))
    a, b = (users * random.random(rows) ** 2).astype(int), (films * random.random(rows) ** 6)
    b, x = b.astype(int), random.normal(size=users)[a]
    effects = random.normal(0, 0.4, users)[a] + random.normal(0, 0.5, films)[b]
    y = random.normal(3.5 + 0.2 * x + effects, 0.85)
    return {"x": x[:, None].astype(np.float32), "y": y.astype(np.float32), "a": a, "b": b}


def start(system: str, folder: Path, asked: argparse.Namespace) -> "subprocess.Popen[str]":
    lengths = [max(int(n * asked.length), 20) for n in LENGTHS[folder.name]]
    command = [sys.executable, HERE / "peers/lockstep.py", system, folder, *lengths, asked.patience]
    if system == "kiln":
        command = [asked.build / "bench/lockstep", folder, asked.device, *lengths]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "KILN_DUMP": "timings"}
    with (folder / f"{system}.log").open("w") as log:
        words = list(map(str, command))
        return subprocess.Popen(
            words, stdin=PIPE, stdout=PIPE, stderr=log, text=True, env=environment
        )


def finish(process: "subprocess.Popen[str]", timeout: float) -> dict[str, Any]:
    """Lets a peer go on from compiling, and returns what the process printed."""
    try:
        printed = process.communicate("\n", timeout)[0]
    except subprocess.TimeoutExpired as error:
        print(error, file=sys.stderr)
        process.kill()
    return dict(json.loads(printed)) if process.wait() == 0 else {}


def rate(system: str, folder: Path, found: dict[str, Any]) -> float:
    """Prints a run's figures, and returns its least ESS a second."""
    log = (folder / f"{system}.log").read_text()
    if not found:
        print(f"{system} failed on {folder.name}:\n{log[-2000:]}", file=sys.stderr)
        return math.nan
    if system == "kiln":
        stages = re.findall(r"(?m)^(?:lower|schedule|compile): (\d+) us", log.split("again\n")[1])
        found["compiling"] = sum(map(int, stages)) / 1e6
        found["seconds"] -= found["compiling"]
        values, widths = np.fromfile(folder / "kiln.f64"), found.pop("widths")
        sites = np.split(values, len(values) // sum(widths) * np.cumsum(widths[:-1]))
        draws = np.dstack([s.reshape(CHAINS, -1, w) for s, w in zip(sites, widths, strict=True)])
    else:
        draws = np.load(folder / f"{system}.npy").astype(float)
    # Squares count too, or draws that only flip about the mean would seem better than independent.
    draws = draws - draws.mean((0, 1))
    found["ess"] = min(np.abs(effective_sample_size(f)).min() for f in (draws, draws**2))
    found["r_hat"] = split_gelman_rubin(draws).max()
    share = found.get("share", 1)  # of its draws, which a peer made before patience ran out
    found["rate"] = found["ess"] / (share * found["seconds"] + (1 - share) * found["draws"])
    rounded = {name: round(float(value), 3) for name, value in found.items()}
    print(json.dumps({"case": folder.name, "system": system} | rounded), flush=True)
    return float(found["rate"])


def make_cases(root: Path, asked: argparse.Namespace) -> list[Path]:
    makers = {make.__name__: make for make in (logistic, insteval, ratings)}
    folders = [root / case for case in asked.cases if case != "insteval" or asked.insteval]
    for folder in (f for f in folders if not f.exists()):
        folder.mkdir(parents=True)
        for name, array in makers[folder.name](asked).items():
            np.save(folder / name, array.astype(np.int32) if name in "abc" else array)
    return folders


def compare(folders: list[Path], asked: argparse.Namespace) -> None:
    runs = {(f, s): start(s, f, asked) for f in folders for s in asked.systems if s != "kiln"}
    for process in runs.values():
        assert process.stdout
        process.stdout.readline()  # once it has compiled
    rates = {}
    with ThreadPoolExecutor(1) as judge:
        for folder, system in itertools.product(folders, asked.systems):
            process = runs.get((folder, system)) or start(system, folder, asked)
            found = finish(process, asked.timeout)
            rates[folder, system] = judge.submit(rate, system, folder, found)
    if "kiln" not in asked.systems or not runs:
        return
    ratios = []
    for folder in folders:
        # A peer with a stuck chain has no ESS.
        best = np.nanmax([rates[run].result() for run in runs if run[0] == folder])
        ratios.append(rates[folder, "kiln"].result() / best)
        print(f"{folder.name}: Kiln has {ratios[-1]:.2f} times the better peer's")
    print(f"Geometric mean: {math.prod(ratios) ** (1 / len(ratios)):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--insteval", type=Path, help="without it, that case is left out")
    parser.add_argument("--cases", nargs="+", default=list(LENGTHS), choices=list(LENGTHS))
    parser.add_argument("--systems", nargs="*", default=SYSTEMS, choices=SYSTEMS)
    parser.add_argument("--data", type=Path, help="a folder that keeps the cases between runs")
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--length", type=float, default=1, help="of the chains, as a factor")
    parser.add_argument("--patience", type=float, default=math.inf, help="for a peer's draws, in s")
    parser.add_argument("--timeout", type=float, default=600, help="of each run, in seconds")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(make_cases(asked.data or Path(scratch), asked), asked)


if __name__ == "__main__":
    main()
