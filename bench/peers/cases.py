"""The cases and the command line that the peers share. Sizes follow bench/workloads/cases.c."""

import argparse
import json
import math
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

CROSSED_GROUPS = 1000
VAE_HIDDEN = 400
VAE_LATENT = 50
SCHOOL_SIGMAS = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]
SCHOOL_EFFECTS = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0]
LIKELIHOODS = ["bernoulli", "poisson", "negative_binomial", "normal", "student_t"]
TIMED_RUNS = 5


@dataclass(frozen=True)
class Case:
    """A workload with its settings. A size that does not apply is 0."""

    workload: str
    rows: int
    columns: int = 0
    groups: int = 0
    components: int = 0
    batch: int = 0
    likelihood: str = ""
    skewed: bool = False
    crossed: bool = False
    precision: int = 32
    particles: int = 1
    tf32: bool = False


WORKLOADS = {
    case.workload: case
    for case in [
        Case("logistic", 8_000_000, columns=64, likelihood="bernoulli"),
        Case("minibatch", 8_000_000, columns=64, batch=1024, likelihood="bernoulli"),
        Case("multilevel", 20_000_000, groups=100_000, likelihood="poisson"),
        Case("multilevel_few", 20_000_000, groups=100, likelihood="poisson"),
        Case("mixture", 10_000_000, columns=4, components=8),
        Case("local", 20_000_000, likelihood="poisson"),
        Case("counts", 50_000, columns=2000, components=16),
        Case("schools", 8),
        Case("vae", 256, columns=784),
    ]
}


def parse_case(text: str, scale: float) -> Case:
    """Read a case such as logistic:columns=37:tf32."""
    name, *settings = text.split(":")
    own = WORKLOADS[name]
    given: dict[str, Any] = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if key == "scale":
            scale = float(value)
        elif key == "likelihood":
            given[key] = LIKELIHOODS[LIKELIHOODS.index(value)]
        elif key != "workers":  # the peers use every core by themselves
            given[key] = int(float(value)) if value else True

    def scaled(count: int) -> int:
        return max(2, math.floor(count * scale + 0.5))

    if name == "multilevel":
        given.setdefault("groups", scaled(own.groups))
    if given.get("columns", 0) > own.columns:  # wider rows are fewer, so the data keeps its size
        scale = scale * own.columns / given["columns"]
    if name not in ("schools", "vae"):
        given.setdefault("rows", scaled(own.rows))
    case = replace(own, **given)
    return replace(case, batch=min(case.batch, case.rows))


def median_seconds(run: Callable[[], None]) -> float:
    """Time `run` several times, after a call that warms it up."""
    times = []
    for _ in range(1 + TIMED_RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


@dataclass(frozen=True)
class Measurement:
    """The seconds that a step takes in each spelling of a model."""

    step_seconds: dict[str, float]
    setup_seconds: float
    hardware: str


def main(system: str, version: str, measure: Callable[[Case, str], Measurement]) -> int:
    """Print a line of JSON for each case on the command line, with its fastest spelling."""
    parser = argparse.ArgumentParser(description=f"Time an SVI step of {system}.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("cases", nargs="*", default=list(WORKLOADS), help="as for bench/steps")
    arguments = parser.parse_args()
    status = 0
    for name in arguments.cases:
        try:
            case = parse_case(name, arguments.scale)
            found = measure(case, arguments.device)
        except Exception:  # one case, short of memory say, must not lose the rest
            print(f"error: {system} failed on {name}\n{traceback.format_exc()}", file=sys.stderr)
            status = 1
            continue
        times = {key: round(1e6 * value, 3) for key, value in found.step_seconds.items()}
        record = {
            "system": system,
            "case": name,
            "step_us": min(times.values()),
            "spellings": times,
            "setup_s": round(found.setup_seconds, 2),
            "hardware": found.hardware,
            "version": version,
        }
        sizes = ("rows", "columns", "groups", "components", "precision")
        print(json.dumps(record | {key: getattr(case, key) for key in sizes}), flush=True)
    return status
