"""Times a prepared predictor beside NumPyro's compiled Predictive, on the model of serve.c.

    compare_predict.py build/bench/serve cpu|cuda [ROWS [DRAWS]]

Both start from columns in host memory and end with every draw there: Kiln's as float64, and
NumPyro's as float32. Neither's compiling is timed. Each figure is the median of five calls.
"""

import os
import statistics
import subprocess
import sys
import time

GROUPS, REPEATS = 2996, 5


def time_numpyro(rows: int, draws: int) -> dict[str, float]:
    """Seconds for each of Predictive's two ways to go over the draws, and for its device's part."""
    import jax
    import numpy as np
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import Predictive

    def model(group: jax.Array, x: jax.Array) -> None:
        mu = numpyro.sample("mu", dist.Normal(0, 1))
        tau = numpyro.sample("tau", dist.HalfNormal(1))
        slope = numpyro.sample("slope", dist.Normal(0, 1))
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))
        with numpyro.plate("group", GROUPS):
            level = numpyro.sample("level", dist.Normal(mu, tau))
        with numpyro.plate("rows", len(x)):
            numpyro.sample("y", dist.Normal(level[group] + slope * x, sigma))

    random = np.random.default_rng(0)
    shapes = {"mu": (), "tau": (), "slope": (), "sigma": (), "level": (GROUPS,)}
    posterior = {
        name: jax.device_put(random.uniform(0.5, 1, (draws, *shape)).astype(np.float32))
        for name, shape in shapes.items()
    }
    group: np.ndarray = (np.arange(rows) * 1009 % GROUPS).astype(np.int32)
    x = np.sin(np.arange(rows)).astype(np.float32)

    def predict(
        key: jax.Array, samples: dict[str, jax.Array], g: jax.Array, x: jax.Array, parallel: bool
    ) -> jax.Array:
        return Predictive(model, samples, return_sites=["y"], parallel=parallel)(key, g, x)["y"]

    compiled = jax.jit(predict, static_argnums=4)
    found = {}
    for way, parallel in (("vectorised", True), ("looped", False)):
        computed, delivered = [], []
        for repeat in range(REPEATS + 1):
            key = jax.random.key(repeat)
            start = time.perf_counter()
            y = compiled(key, posterior, group, x, parallel).block_until_ready()
            computed.append(time.perf_counter() - start)
            on_host = np.asarray(y)
            delivered.append(time.perf_counter() - start)
            del y, on_host
        found[way] = statistics.median(delivered[1:])
        found[f"{way}, left on its device"] = statistics.median(computed[1:])
    return found


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    serve, device = sys.argv[1:3]
    rows = int(sys.argv[3]) if len(sys.argv) > 3 else 1_000_000
    draws = int(sys.argv[4]) if len(sys.argv) > 4 else 64
    command = [serve, "many", str(rows), str(draws), device]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    kiln = statistics.median(float(line.split()[0]) for line in lines.splitlines())
    print(f"{rows} rows by {draws} draws on {device}\nKiln: {1e3 * kiln:.1f} ms", flush=True)
    os.environ["JAX_PLATFORMS"] = device
    for way, seconds in time_numpyro(rows, draws).items():
        print(f"NumPyro, {way}: {1e3 * seconds:.1f} ms, {seconds / kiln:.2f} times Kiln's")


if __name__ == "__main__":
    main()
