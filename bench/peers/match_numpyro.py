#!/usr/bin/env python3
"""Compares the log density and gradient of each posteriordb model with its NumPyro twin's.

Both work in float64, at the same points. An error is |kiln - numpyro| / max(1, |numpyro|).
The exit status is 1 if any exceeds the tolerance, or 100 times that for an ill-conditioned model.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density
from posteriors import MODELS, load_data

Point = dict[str, np.ndarray]

# Its covariance is nearly singular: either gradient is about 1e-8 from one computed to 60 digits.
ILL_CONDITIONED = {"gp_pois_regr-gp_pois_regr"}


def latents_of(name: str) -> dict[str, Any]:
    model = handlers.substitute(handlers.seed(MODELS[name], 0), substitute_fn=init_to_feasible)
    sites = handlers.trace(model).get_trace(**load_data(name))
    return {key: s for key, s in sites.items() if s["type"] == "sample" and not s["is_observed"]}


def points_of(name: str, latents: dict[str, Any], count: int) -> list[Point]:
    """Random points about the reference posterior's mean, 0.1 apart when unconstrained."""
    with open(Path(os.environ["KILN_POSTERIORDB"]) / name / "reference.csv") as file:
        means = [(row["name"].split("[")[0], float(row["mean"])) for row in csv.DictReader(file)]
    random = np.random.default_rng(0)
    points: list[Point] = [{} for _ in range(count)]
    for key, site in latents.items():
        reported = [mean for of, mean in means if of == key]
        centre = np.reshape(reported, site["value"].shape) if reported else site["value"]
        bijection = biject_to(site["fn"].support)
        free = bijection.inv(centre)
        for point in points:
            point[key] = np.asarray(bijection(free + 0.1 * random.normal(size=free.shape)))
    return points


def kiln_at(point: Point, command: list[str]) -> tuple[float, Point]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({key: value.tolist() for key, value in point.items()}, file)
        file.flush()
        printed = json.loads(subprocess.check_output([*command, "--at", file.name]))
    return printed["log_prob"], {key: np.asarray(v) for key, v in printed["gradient"].items()}


def error(got: float | np.ndarray, want: jax.Array) -> float:
    return float(np.max(np.abs(got - want) / np.maximum(1, np.abs(want))))


def largest_errors(name: str, options: argparse.Namespace) -> np.ndarray:
    """Of the log density, and of the gradient."""
    data = load_data(name)
    twin = jax.jit(jax.value_and_grad(lambda at: log_density(MODELS[name], (), data, at)[0]))
    command = [options.program, name, "logp", "--precision", "64", "--device", options.device]
    latents, errors = latents_of(name), []
    for point in points_of(name, latents, options.points):
        (want, slopes), (got, gradient) = twin(point), kiln_at(point, command)
        for key, site in latents.items():
            ours, theirs = gradient[key], slopes[key]
            if site["fn"].support is constraints.simplex:  # a slope out of it has no meaning
                ours, theirs = ours - ours.mean(), theirs - theirs.mean()
            errors.append((error(got, want), error(ours, theirs)))
    return np.max(errors, axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the models' names; default: all")
    parser.add_argument("--program", default="build/bench/posterior")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--points", type=int, default=3)
    parser.add_argument("--tolerance", type=float, default=1e-9)
    options = parser.parse_args()
    names = [name for name in MODELS if any(part in name for part in options.names or [""])]
    if not names or not os.environ.get("KILN_POSTERIORDB"):
        parser.error("set KILN_POSTERIORDB, and name models among " + ", ".join(MODELS))
    numpyro.enable_x64()
    numpyro.set_platform("cpu")

    print(f"{'model':42}{'density':>10}{'gradient':>10}")
    matched, passed = 0, True
    for name in names:
        errors = largest_errors(name, options)
        matched += bool(np.all(errors <= options.tolerance))
        passed &= bool(
            np.all(errors <= options.tolerance * (100 if name in ILL_CONDITIONED else 1))
        )
        print(f"{name:42}{errors[0]:10.1e}{errors[1]:10.1e}", flush=True)
    print(f"{matched} of {len(names)} match to {options.tolerance:g}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
