"""What the peers' samplers share: their settings, their arguments, and the line that they print."""

import argparse
import csv
import json
import os
import warnings
from pathlib import Path

import numpy as np

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz

CHAINS, WARMUP, DRAWS = 4, 1000, 1000


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("posteriors", nargs="+", help="whole names")
    made.add_argument("--threads", type=int, default=CHAINS, help="chains at once")
    made.add_argument("--seed", type=int, default=0)
    made.add_argument("--dense", action="store_true", help="adapt a dense metric")
    return made


def folder(posterior: str) -> Path:
    return Path(os.environ["KILN_POSTERIORDB"]) / posterior


def reported_sites(posterior: str) -> set[str]:
    with (folder(posterior) / "reference.csv").open() as file:
        return {row["name"].split("[")[0] for row in csv.DictReader(file)}


def report(system: str, posterior: str, seconds: float, draws: np.ndarray) -> None:
    """Print a run's line. The draws are chains by draws by the reference's quantities."""
    quantities = np.moveaxis(draws, -1, 0)
    ess = min(arviz.ess(x, method=part) for x in quantities for part in ("bulk", "tail"))
    r_hat = max(arviz.rhat(x) for x in quantities)
    line = {"system": system, "posterior": posterior, "seconds": seconds}
    print(json.dumps(line | {"ess": float(ess), "r_hat": float(r_hat)}), flush=True)
