"""Time NumPyro's SVI step on the real models, and print a line of JSON for each file of data.

Steps are timed one to a call and many to a compiled loop, and the faster counts. All are compiled
first, side by side. Threads do that and not processes, since XLA times its candidate kernels, and
only within a process does it keep the GPU to one of them at a time.
"""

import argparse
import json
import math
import os
import sys
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cases
import jax
import jax.numpy as jnp
import numpyro
import real_files
from numpyro.infer import SVI, Trace_ELBO, init_to_feasible
from numpyro.infer.autoguide import AutoNormal
from real_models import PEERS, Step

LOOP_STEPS = {"cpu": 10, "cuda": 50}
SLOW_SECONDS = 0.02  # beside a step this long, the cost of a call is lost


@dataclass
class Programs:
    data: real_files.Arrays
    start: Future[Any]  # gives the state from the data
    steps: dict[int, Future[Any]]  # by how many they take


def submit(path: Path, loop_steps: int, pool: ThreadPoolExecutor) -> Programs:
    """Trace here, since NumPyro's handlers are global, and compile in the pool."""
    peer = PEERS[real_files.model_of(path)]
    sizes, arrays = real_files.read(path)
    guide = peer.guide or AutoNormal(peer.model, init_loc_fn=init_to_feasible)
    svi = SVI(peer.model, guide, numpyro.optim.Adam(1e-3), Trace_ELBO())

    def step_of(data: Any, number: Any) -> Step:
        return Step(sizes, data, jax.random.fold_in(jax.random.PRNGKey(1), number), number)

    def start(data: Any) -> Any:
        state = svi.init(jax.random.PRNGKey(0), step_of(data, 0))
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), (state, 0))

    def step(state: Any, data: Any) -> Any:
        fitted, loss = svi.update(state[0], step_of(data, state[1]))
        return (fitted, state[1] + 1), loss

    def loop(state: Any, data: Any) -> Any:
        state, losses = jax.lax.scan(lambda now, _: step(now, data), state, length=loop_steps)
        return state, losses[-1]

    data = arrays["data"]
    lowered = jax.jit(start).lower(data)
    programs = Programs(data, pool.submit(lowered.compile), {})
    for count, function in (1, step), (loop_steps, loop):
        steps = jax.jit(function, donate_argnums=0).lower(lowered.out_info, data)
        programs.steps[count] = pool.submit(steps.compile)
    return programs


def device_bytes(compiled: Any) -> int:
    """What the program holds while it runs: data, state and working space."""
    m = compiled.memory_analysis()
    held = m.argument_size_in_bytes + m.output_size_in_bytes - m.alias_size_in_bytes
    return held + m.temp_size_in_bytes


def measure(programs: Programs, seconds: float) -> dict[str, Any]:
    data = jax.device_put(programs.data)
    state, loss = programs.start.result()(data), math.nan

    def call(compiled: Any, calls: int) -> None:
        nonlocal state, loss
        for _ in range(calls):
            state, loss = compiled(state, data)
        jax.block_until_ready((state, loss))

    def call_seconds(compiled: Any) -> float:
        call(compiled, 1)
        begun = time.perf_counter()
        call(compiled, 1)
        calls = math.ceil(seconds / cases.TIMED_RUNS / (time.perf_counter() - begun))
        return cases.median_seconds(lambda: call(compiled, calls)) / calls

    times: dict[int, float] = {}
    for count, future in programs.steps.items():
        if times.get(1, 0) < SLOW_SECONDS:
            times[count] = call_seconds(future.result()) / count
    if not math.isfinite(loss):
        raise FloatingPointError("the loss is not finite")
    best = min(times, key=times.__getitem__)
    return {
        "step_us": round(1e6 * times[best], 3),
        "by_steps_in_a_call": {count: round(1e6 * value, 3) for count, value in times.items()},
        "memory_bytes": device_bytes(programs.steps[best].result()),
        "loss": float(loss),
        "hardware": jax.devices()[0].device_kind,
        "version": numpyro.__version__,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--tf32", action="store_true")
    parser.add_argument("files", nargs="+", type=Path, help="from `real --write`, named for cases")
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.config.update("jax_platforms", arguments.device)
    jax.config.update("jax_default_matmul_precision", None if arguments.tf32 else "highest")
    numpyro.enable_validation(False)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        ready = {p.name: submit(p, LOOP_STEPS[arguments.device], pool) for p in arguments.files}
    status = 0
    for name, programs in ready.items():
        try:
            record = {"system": "numpyro", "case": name} | measure(programs, arguments.seconds)
            print(json.dumps(record), flush=True)
        except Exception:  # one case must not lose the rest
            print(f"error: numpyro failed on {name}\n{traceback.format_exc()}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
