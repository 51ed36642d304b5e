#!/usr/bin/env python3
"""Run 64 chains of Kiln's hmc and of its peers, and print their least ESS a second.

    bench/compare_hmc.py --insteval FILE.csv        on a GPU, with NumPyro and BlackJAX
    bench/compare_hmc.py --device cpu --scale 0.002 --peers

InstEval is lme4's, with the outcome y, numeric columns x0 to x2, and the factors s, d and dept.
All systems make the same draws after the same warm-up. The time includes that warm-up, and for
Kiln its guide's fit, binding the data and its diagnostics. A cold time includes compiling too.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

HERE = Path(__file__).resolve().parent
CHAINS = 64
LENGTHS = {"logistic": (150, 2000), "insteval": (150, 1000), "ratings": (60, 150)}

Arrays = dict[str, np.ndarray]


def logistic(asked: argparse.Namespace) -> Arrays:
    random = np.random.default_rng(0)
    x = random.standard_normal((int(1e6 * asked.scale), 64), np.float32)
    eta = x @ (random.standard_normal(64, np.float32) / 8)
    return {"x": x, "y": (random.logistic(size=len(x)) < eta).astype(np.float32)}


def insteval(asked: argparse.Namespace) -> Arrays:
    table = np.genfromtxt(asked.insteval, delimiter=",", names=True, dtype=np.float32)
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


def measure(system: str, case: str, folder: Path, asked: argparse.Namespace) -> dict[str, Any]:
    lengths = [max(int(n * asked.length), 20) for n in LENGTHS[case]]
    command = [sys.executable, HERE / "peers/lockstep.py", system, folder, *lengths]
    if system == "kiln":
        command = [asked.build / "bench/lockstep", folder, asked.device, *lengths]
    try:
        printed = subprocess.check_output(list(map(str, command)), timeout=asked.timeout)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return {}
    found: dict[str, Any] = json.loads(printed)
    if system == "kiln":
        ends = CHAINS * lengths[1] * np.cumsum(found.pop("widths"))
        sites = np.split(np.fromfile(folder / "kiln.f64"), ends[:-1])
        draws = np.concatenate([site.reshape(CHAINS, lengths[1], -1) for site in sites], -1)
    else:
        draws = np.load(folder / f"{system}.npy").astype(float)
    # Squares count too, or draws that only flip about the mean would seem better than independent.
    draws = draws - draws.mean((0, 1))
    found["ess"] = min(np.abs(effective_sample_size(f)).min() for f in (draws, draws**2))
    found["r_hat"] = split_gelman_rubin(draws).max()
    found["rate"] = found["ess"] / found["seconds"]
    rounded = {name: round(float(value), 3) for name, value in found.items()}
    print(json.dumps({"case": case, "system": system} | rounded), flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--insteval", type=Path, help="without it, that case is left out")
    parser.add_argument("--cases", nargs="+", default=list(LENGTHS), choices=list(LENGTHS))
    parser.add_argument("--peers", nargs="*", default=["blackjax", "numpyro"])
    parser.add_argument("--scale", type=float, default=1, help="of the data")
    parser.add_argument("--length", type=float, default=1, help="of the chains, as a factor")
    parser.add_argument("--timeout", type=float, default=600, help="of each run, in seconds")
    asked = parser.parse_args()
    ratios = {}
    for make in (logistic, insteval, ratings):
        case = make.__name__
        if case not in asked.cases or (make is insteval and not asked.insteval):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for name, array in make(asked).items():
                np.save(Path(scratch, name), array.astype(np.int32) if name in "abc" else array)
            own, *peers = (measure(s, case, Path(scratch), asked) for s in ["kiln", *asked.peers])
        if own and any(peers):
            ratios[case] = own["rate"] / max(peer["rate"] for peer in peers if peer)
            print(f"{case}: Kiln has {ratios[case]:.2f} times the better peer's", flush=True)
    if ratios:
        print(f"Geometric mean: {statistics.geometric_mean(ratios.values()):.2f}")


if __name__ == "__main__":
    main()
