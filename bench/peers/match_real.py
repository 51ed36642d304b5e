"""Check that NumPyro gives the loss that Kiln gave for one step:  match_real.py SNAPSHOT...

Both work in float64, with the same parameters, minibatch and latent values. The exit status is 1 if
any pair differs in its parameters' names or shapes, or in its loss beyond rounding.
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import real_files
import scipy.optimize
from jax import Array
from numpyro import handlers
from numpyro.infer import Trace_ELBO, init_to_feasible
from numpyro.infer.autoguide import AutoNormal
from real_files import Arrays
from real_models import PEERS, Step

TOLERANCE = 1e-10  # relative


@dataclass
class Replay(Step):
    """A step whose minibatch and noise are given."""

    given_rows: Any
    given_noise: Any = None

    def rows(self, count: int) -> Array:
        return self.given_rows

    def noise(self, *shape: int) -> Array:
        return jnp.zeros(shape) if self.given_noise is None else self.given_noise.reshape(shape)

    def dropout(self, x: Array, chance: float) -> Array:
        return x


def from_kiln(name: str, parameters: Arrays) -> np.ndarray:
    """Remove from Kiln's parameters the one that the peer calls `name`, and give it."""
    if name.endswith(".kernel"):
        weight = parameters.pop(name.removesuffix("kernel") + "weight")
        return weight.transpose(*range(2, weight.ndim), 1, 0)
    site, automatic, part = name.rpartition("_auto_")
    return parameters.pop(f"auto.{site}.{part}" if automatic else name)


def peer_loss(path: Path) -> tuple[float, float]:
    """The peer's loss and Kiln's."""
    peer = PEERS[real_files.model_of(path)]
    sizes, arrays = real_files.read(path)
    data = {k: v.astype(float) if v.dtype.kind == "f" else v for k, v in arrays["data"].items()}
    data, latents, kiln_parameters = jax.device_put((data, arrays["drawn"], arrays["parameter"]))
    rows, key = latents.pop("rows").astype(int), jax.random.key(0)
    guide = peer.guide or AutoNormal(peer.model, init_loc_fn=init_to_feasible)

    def step(noise: Any = None) -> Replay:
        return Replay(sizes, data, key, int(arrays["step"]["number"]), rows, noise)

    def sites(function: Any, values: Arrays, noise: Any = None) -> Any:
        seeded = handlers.seed(handlers.substitute(function, values), key)
        return handlers.trace(seeded).get_trace(step(noise))

    def starts() -> dict[str, Array]:
        both = sites(guide, {}) | sites(peer.model, {})
        return {name: site["value"] for name, site in both.items() if site["type"] == "param"}

    shapes = jax.eval_shape(starts)
    parameters = {name: from_kiln(name, kiln_parameters) for name in shapes}
    if unlike := [name for name in shapes if shapes[name].shape != parameters[name].shape]:
        raise ValueError(f"Kiln has other shapes for {', '.join(unlike)}")
    if kiln_parameters:
        raise ValueError(f"only Kiln has {', '.join(kiln_parameters)}")

    noise = None
    if peer.guide and latents:  # its density is written in its noise: find that of Kiln's draw
        ((name, drawn),) = latents.items()
        miss = jax.jit(lambda e: (sites(guide, parameters, e)[name]["value"] - drawn).ravel())
        noise = scipy.optimize.root(miss, np.zeros(drawn.size), tol=1e-14).x
    else:
        guide = handlers.substitute(guide, latents)

    def loss(noise: Any) -> Array:
        elbo = Trace_ELBO().loss(key, parameters, peer.model, guide, step(noise))
        return elbo + peer.constant(step())

    return float(jax.jit(loss)(noise)), float(arrays["step"]["loss"])


def main() -> int:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    status = 0
    for path in map(Path, sys.argv[1:]):
        theirs, ours = peer_loss(path)
        same = math.isclose(theirs, ours, rel_tol=TOLERANCE)
        verdict = "the same loss" if same else "error: different losses"
        print(f"{path.name:14}{verdict}: Kiln {ours:.12g}, NumPyro {theirs:.12g}", file=sys.stderr)
        status |= not same
    return status


if __name__ == "__main__":
    sys.exit(main())
