"""NumPyro's vectorised NUTS or BlackJAX's ChEES on one case of compare_hmc.py.

    lockstep.py numpyro|blackjax FOLDER WARMUP DRAWS PATIENCE

It compiles, says so, and waits for a line of input. It then runs, prints a line of JSON, and writes
the watched draws to FOLDER/PEER.npy.

The peers get more than a good parameterisation, and are not charged for it: coordinates that are
centred near the mode and scaled by rough posterior sds, so that they need no mass matrix. A large
factor's effects sum to zero beside a shift of their own, and are centred on the columns that are
constant in its groups.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

CHAINS, WATCHED = 64, 50
BLOCKS = 10  # of draws, between which the clock is read


class Target(NamedTuple):
    data: Any  # an argument of the compiled program, so that XLA does not fold it
    dimension: int
    evaluate: Callable[[Any, jax.Array], tuple[jax.Array, jax.Array]]  # density, watched values


def logistic(x: np.ndarray, y: np.ndarray) -> Target:
    mode = np.zeros(x.shape[1], np.float32)
    for _ in range(5):
        p = 1 / (1 + np.exp(-x @ mode))
        hessian = x.T @ (x * (p * (1 - p))[:, None])
        mode += np.linalg.solve(hessian, x.T @ (y - p))
    scale = np.diag(hessian) ** -0.5

    # With the mode's predictor stored, the products can be in TF32, which is JAX's default.
    def evaluate(data: Any, z: jax.Array) -> Any:
        x, y, offset = data
        beta, eta = mode + scale * z, offset + x @ (scale * z)
        rows = y * (eta - offset) - jax.nn.softplus(eta) + jax.nn.softplus(offset)
        return rows.sum() - (beta**2).sum() / 8, beta

    return Target((x, y, x @ mode), len(mode), evaluate)


def backfit(
    x: np.ndarray, y: np.ndarray, codes: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray], list[float], float]:
    """Return rough coefficients, effects, their scales and the noise's."""
    effects, scales = [np.zeros(c.max() + 1) for c in codes], [0.3] * len(codes)
    rest, beta, sigma = y.astype(float), np.zeros(x.shape[1]), 1.0
    for _ in range(12):
        step = np.linalg.solve(x.T @ x, x.T @ rest)
        beta, rest = beta + step, rest - x @ step
        for i, c in enumerate(codes):
            rest += effects[i][c]
            weight = np.bincount(c) + (sigma / scales[i]) ** 2
            effects[i] = np.bincount(c, rest) / weight
            scales[i] = np.sqrt(np.mean(effects[i] ** 2 + sigma**2 / weight))
            rest -= effects[i][c]
        sigma = np.sqrt((rest**2).sum() / (len(y) - sum(map(len, effects))))
    return beta, effects, scales, sigma


def crossed(x: np.ndarray, y: np.ndarray, codes: list[np.ndarray]) -> Target:
    rows, columns = x.shape
    beta, effects, scales, sigma = backfit(np.c_[np.ones(rows), x], y, codes)
    large = [i for i, u in enumerate(effects) if len(u) > WATCHED]
    small = [i for i in range(len(codes)) if i not in large]
    # A small factor's levels are columns too.
    design = np.concatenate([x, *(np.eye(len(effects[i]))[codes[i]] for i in small)], 1)
    means = design.mean(0)
    design = (design - means).astype(np.float32)
    width = sigma / np.sqrt((design**2).sum(0))
    counts, constant = {i: np.bincount(codes[i]) for i in large}, {}
    for i in large:
        value = np.stack([np.bincount(codes[i], c) / np.maximum(counts[i], 1) for c in design.T], 1)
        own = np.abs(value[codes[i]] - design).max(0) < 1e-4
        constant[i] = value * own
        width = np.where(own, scales[i] / np.sqrt((value**2).sum(0)), width)
    residual = y - beta[0] - x @ beta[1:] - sum(u[c] for u, c in zip(effects, codes, strict=True))
    ends = np.cumsum([1, 1, len(codes), len(width), *(len(effects[i]) for i in large)])
    log_widths = np.array([1 / np.sqrt(len(u)) for u in effects])

    # Each row's term is taken about its value at the centre, or float32 would lose the sum.
    def evaluate(data: Any, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        design, residual, indices = data
        level, noise, spreads, slopes, *parts = jnp.split(z, ends[:-1])
        level, slopes = level[0] * sigma / np.sqrt(rows), slopes * width
        change = level + design @ slopes
        alpha = beta[0] + level - means @ slopes
        u, at = {}, columns
        for i in small:
            u[i], at = effects[i] + slopes[at : at + len(effects[i])], at + len(effects[i])
        for i, part in zip(large, parts, strict=True):
            own = part / np.sqrt(counts[i] / sigma**2 + scales[i] ** -2)
            mean = (own * (counts[i] / rows)).sum()
            own = own - mean - (constant[i] * slopes).sum(1)
            shift = mean * scales[i] / sigma * np.sqrt(rows / len(part))
            change, alpha, u[i] = change + own[indices[i]], alpha - shift, effects[i] + own + shift
        log_sigma, log_sds = noise[0] / np.sqrt(2 * rows), spreads * log_widths
        sds, noise_sd = np.array(scales) * jnp.exp(log_sds), sigma * jnp.exp(log_sigma)
        coefficients = beta[1:] + slopes[:columns]
        density = (change * (2 * residual - change)).sum() / (2 * noise_sd**2)
        density -= squares / (2 * sigma**2) * jnp.expm1(-2 * log_sigma) + (rows - 1) * log_sigma
        for i, own in u.items():
            density -= (own**2).sum() / (2 * sds[i] ** 2) + (len(own) - 1) * log_sds[i]
        density -= (alpha / 5) ** 2 / 2 + (coefficients**2).sum() / 8
        density -= ((sds**2).sum() + noise_sd**2) / 2
        watched = [alpha[None], coefficients, noise_sd[None], sds]
        return density, jnp.concatenate(watched + [own[:WATCHED] for own in u.values()])

    squares = float((residual**2).sum())
    return Target((design, residual.astype(np.float32), codes), int(ends[-1]), evaluate)


def start_nuts(density: Any, key: jax.Array, z: jax.Array, warmup: int) -> tuple[Any, Any]:
    """Return the state after the warm-up, and a step. This is what chain_method=vectorized does,
    but the chains tune one step size together: alone, some are left stuck by so short a warm-up."""
    from numpyro.infer.hmc import hmc
    from numpyro.infer.hmc_util import dual_averaging

    init, sample = hmc(lambda z: -density(z), algo="NUTS")
    begin, learn = dual_averaging()
    settings = {"adapt_step_size": False, "adapt_mass_matrix": False, "max_tree_depth": 6}
    keys = jax.random.split(key, CHAINS)
    state = jax.vmap(lambda z, key: init(z, 0, rng_key=key, **settings))(z, keys)

    def with_step(state: Any, log_size: jax.Array) -> Any:
        sizes = jnp.full(CHAINS, jnp.exp(log_size))
        return state._replace(adapt_state=state.adapt_state._replace(step_size=sizes))

    def step(state: Any, key: Any) -> tuple[Any, jax.Array, jax.Array]:
        state = jax.vmap(sample)(state)
        return state, state.z, state.num_steps.max()

    def warm(_: jax.Array, both: Any) -> Any:
        state, averaging = both
        state = step(with_step(state, averaging[0]), None)[0]
        return state, learn((0.8 - state.accept_prob.mean()) / 2, averaging)

    guess = jnp.float32(-0.25 * np.log(z.shape[1]))
    state, averaging = jax.lax.fori_loop(0, warmup, warm, (state, (guess, *begin(guess)[1:])))
    return with_step(state, averaging[1]), step


def start_chees(density: Any, key: jax.Array, z: jax.Array, warmup: int) -> tuple[Any, Any]:
    import blackjax
    import optax

    tuning = blackjax.chees_adaptation(density, CHAINS, max_leapfrog_steps=64)
    size = z.shape[1] ** -0.25
    (state, tuned), _ = tuning.run(key, z, size, optax.adam(0.1), warmup, max_sampling_steps=10000)
    kernel = blackjax.dynamic_hmc(density, **tuned).step

    def step(state: Any, key: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        state, info = jax.vmap(kernel)(jax.random.split(key, CHAINS), state)
        return state, state.position, info.num_integration_steps.max()

    return state, step


def main() -> None:
    peer, folder, warmup, draws = sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:5])
    x, y = np.load(folder / "x.npy"), np.load(folder / "y.npy")
    codes = [np.load(path) for path in sorted(folder.glob("[abc].npy"))]
    target = crossed(x, y, codes) if codes else logistic(x, y)
    start = {"numpyro": start_nuts, "blackjax": start_chees}[peer]
    block, times = draws // BLOCKS, []

    def has_time(_: jax.Array) -> np.bool_:
        times.append(time.perf_counter())
        return np.bool_(times[-1] - times[0] < float(sys.argv[5]))

    def run(data: Any) -> Any:
        keys = jax.random.split(jax.random.PRNGKey(0), 3)
        z = jax.random.normal(keys[0], (CHAINS, target.dimension))
        state, step = start(lambda z: target.evaluate(data, z)[0], keys[1], z, warmup)
        watch = jax.vmap(lambda z: target.evaluate(data, z)[1])

        def draw(i: jax.Array, chains: Any) -> Any:
            state, watched, leapfrogs = chains
            state, z, taken = step(state, jax.random.fold_in(keys[2], i))
            return state, watched.at[i].set(watch(z)), leapfrogs + taken

        def draw_block(loop: Any) -> Any:
            made, chains, _ = loop
            chains = jax.lax.fori_loop(0, block, lambda i, c: draw(made + i, c), chains)
            return made + block, chains, may_go_on(chains[0])

        def may_go_on(state: Any) -> jax.Array:
            position = state.z if peer == "numpyro" else state.position
            return io_callback(has_time, jax.ShapeDtypeStruct((), bool), position[0, 0])

        chains = state, jnp.zeros((draws, *watch(z).shape)), 0
        made, (_, watched, leapfrogs), _ = jax.lax.while_loop(
            lambda loop: (loop[0] + block <= draws) & loop[2],
            draw_block,
            (0, chains, may_go_on(state)),
        )
        return made, watched, leapfrogs

    data = jax.block_until_ready(jax.device_put(target.data))
    began = time.perf_counter()
    program = jax.jit(run).lower(data).compile()
    compiling = time.perf_counter() - began
    print("compiled", flush=True)
    sys.stdin.readline()
    began = time.perf_counter()
    made, watched, leapfrogs = jax.block_until_ready(program(data))
    seconds = time.perf_counter() - began
    np.save(folder / f"{peer}.npy", np.swapaxes(np.asarray(watched)[: int(made)], 0, 1))
    line = {"cold": compiling + seconds, "seconds": seconds, "draws": times[-1] - times[0]}
    print(json.dumps(line | {"share": int(made) / draws, "draws_leapfrogs": int(leapfrogs)}))


if __name__ == "__main__":
    main()
