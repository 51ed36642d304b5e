"""Time NumPyro's leapfrog on a float32 logistic regression, in several spellings.

Each spelling runs one real NUTS chain as a compiled scan, and its time after the warm-up is divided
by its leapfrogs. `bare_us` is the integrator alone, in a loop of fixed length with no tree.
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.infer import NUTS, init_to_value
from numpyro.infer.util import potential_energy

Likelihood = Callable[[Array, Array, Array, Array], None]
BARE_STEPS = 100


def observe(logits: Array, y: Array) -> None:
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)


def by_hand(logits: Array, y: Array) -> Array:
    return jnp.sum(y * logits - jax.nn.softplus(logits))


def with_own_gradient(rows_last: bool) -> Likelihood:
    """Value and gradient in one elementwise expression, which leaves XLA free to fuse them."""

    def forward(w: Array, b: Array, x: Array, y: Array) -> tuple[Array, tuple[Array, Array]]:
        x = x.T if rows_last else x
        logits = (x * w).sum(-1) + b
        residual = y - jax.nn.sigmoid(logits)
        return by_hand(logits, y), ((x * residual[:, None]).sum(0), residual.sum())

    total = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
    total.defvjp(forward, lambda kept, scale: (scale * kept[0], scale * kept[1], None, None))
    return lambda w, b, x, y: numpyro.factor("y", total(w, b, x, y))


# Those named "transposed" get the data as columns by rows.
SPELLINGS: dict[str, Likelihood] = {
    "plain": lambda w, b, x, y: observe(x @ w + b, y),
    "transposed": lambda w, b, x, y: observe(w @ x + b, y),
    "elementwise": lambda w, b, x, y: observe((x * w).sum(-1) + b, y),
    "by hand": lambda w, b, x, y: numpyro.factor("y", by_hand(x @ w + b, y)),
    "by hand, transposed": lambda w, b, x, y: numpyro.factor("y", by_hand(w @ x + b, y)),
    "own gradient": with_own_gradient(False),
    "own gradient, transposed": with_own_gradient(True),
}


def generate(rows: int, columns: int) -> tuple[Array, Array, Array]:
    keys = jax.random.split(jax.random.PRNGKey(0), 3)
    x = jax.random.normal(keys[0], (rows, columns))
    w = jax.random.normal(keys[1], (columns,)) / columns**0.5
    return x, jax.random.bernoulli(keys[2], jax.nn.sigmoid(x @ w)).astype(x.dtype), w


def prepare(spelling: str, data: tuple[Array, Array], truth: Array, length: int) -> tuple[Any, ...]:
    """Return the first state, and `length` transitions and the bare loop, ready to compile."""

    def model(x: Array, y: Array) -> None:
        w = numpyro.sample("w", dist.Normal(0, 1).expand(truth.shape).to_event(1))
        SPELLINGS[spelling](w, numpyro.sample("b", dist.Normal(0, 1)), x, y)

    # A start at the truth, with about the right metric, spares NumPyro a long warm-up.
    variance = 5 / len(data[1])
    kernel = NUTS(
        model,
        init_strategy=init_to_value(values={"w": truth, "b": 0.0}),
        inverse_mass_matrix=jnp.full(len(truth) + 1, variance),
        adapt_mass_matrix=False,
    )
    state = jax.jit(lambda *d: kernel.init(jax.random.PRNGKey(1), length, model_args=d))(*data)

    def transitions(state: Any, *data: Array) -> Any:
        def one(now: Any, _: None) -> tuple[Any, Array]:
            now = kernel.sample(now, data, {})
            return now, now.num_steps

        return jax.lax.scan(one, state, length=length)

    def bare(state: Any, *data: Array) -> Any:
        def leap(now: Any, _: None) -> tuple[Any, Array]:
            z, p = now
            z = jax.tree.map(lambda z, p: z + 0.1 * variance * p, z, p)
            energy, slope = jax.value_and_grad(lambda z: potential_energy(model, data, {}, z))(z)
            return (z, jax.tree.map(lambda p, g: p - 0.1 * g, p, slope)), energy

        return jax.lax.scan(leap, (state.z, state.z), length=BARE_STEPS)

    return state, jax.jit(transitions).lower(state, *data), jax.jit(bare).lower(state, *data)


def timed(function: Any, *arguments: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    for name in ("rows", "columns", "transitions"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    jax.config.update("jax_platforms", given.device)
    jax.config.update("jax_default_matmul_precision", "highest")
    numpyro.enable_validation(False)
    x, y, truth = jax.jit(generate, static_argnums=(0, 1))(given.rows, given.columns)
    turned = jnp.array(x.T)
    for spelling in SPELLINGS:
        data = (turned if spelling.endswith("transposed") else x, y)
        state, *lowered = prepare(spelling, data, truth, given.transitions)
        with ThreadPoolExecutor() as pool:
            transitions, bare = pool.map(lambda each: each.compile(), lowered)
        state = transitions(state, *data)[0]  # the warm-up
        runs = [timed(transitions, jax.block_until_ready(state), *data) for _ in range(2)]
        leapfrogs = int(runs[0][1][1].sum())
        line = {
            "system": "numpyro",
            "spelling": spelling,
            "leapfrog_us": 1e6 * min(seconds for seconds, _ in runs) / leapfrogs,
            "bare_us": 1e6 * min(timed(bare, state, *data)[0] for _ in range(3)) / BARE_STEPS,
            "leapfrogs_a_draw": leapfrogs / given.transitions,
            "device": jax.devices()[0].device_kind,
        }
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
