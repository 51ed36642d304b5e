"""Time NumPyro's NUTS on posteriordb's models, in float64 on the CPU.

A whole chain is one scan, compiled before the clock starts, and chains run on threads. Finding the
starting points is not timed either.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import numpyro
import posteriors
import sampling
from numpyro.infer import NUTS


def measure(name: str, threads: int, seed: int, dense: bool) -> None:
    data = posteriors.load_data(name)
    kernel = NUTS(posteriors.MODELS[name], dense_mass=dense)
    keys = jax.random.split(jax.random.PRNGKey(seed), sampling.CHAINS)
    begin = jax.jit(lambda key: kernel.init(key, sampling.WARMUP, model_kwargs=data))
    starts = jax.block_until_ready([begin(key) for key in keys])

    def transition(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), data)
        return state, state.z

    def chain(state: Any) -> dict[str, jax.Array]:
        path = jax.lax.scan(transition, state, length=sampling.WARMUP + sampling.DRAWS)[1]
        kept = jax.tree.map(lambda z: z[sampling.WARMUP :], path)
        # Batched LAPACK calls from as many chains as there are cores deadlock XLA's thread pool.
        return jax.lax.map(kernel.postprocess_fn((), data), kept)

    compiled = jax.jit(chain).lower(starts[0]).compile()
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        chains = list(pool.map(lambda start: jax.block_until_ready(compiled(start)), starts))
    seconds = time.perf_counter() - began
    sites = sorted(sampling.reported_sites(name))
    draws = [np.column_stack([np.asarray(own[site]) for site in sites]) for own in chains]
    sampling.report("numpyro", name, seconds, np.stack(draws))


if __name__ == "__main__":
    given = sampling.parser(__doc__).parse_args()
    numpyro.set_platform("cpu")
    numpyro.enable_x64()
    numpyro.enable_validation(False)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # a chain runs on its own thread
    for posterior in given.posteriors:
        measure(posterior, given.threads, given.seed, given.dense)
