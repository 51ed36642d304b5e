"""Time Pyro's SVI step on the workloads, with validation off and Adam fused.

Each model is timed in its plain spelling and, where there is one, an expert's; the faster counts.
"""

import functools
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import cases
import pyro
import pyro.distributions as dist
import torch
from cases import Case
from pyro import plate, sample
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoNormal, init_to_feasible
from torch import Tensor, randn
from torch.nn.functional import softplus

Data = dict[str, Tensor]

# ---- Data ----


def draw_outcome(likelihood: str, eta: Tensor) -> Tensor:
    if likelihood == "bernoulli":
        return torch.bernoulli(eta.sigmoid())
    gamma = torch.empty(2, *eta.shape).exponential_().mean(0)  # Gamma(2, 2)
    if likelihood in ("normal", "student_t"):
        return eta + torch.randn_like(eta) * (1.0 if likelihood == "normal" else gamma.rsqrt())
    return torch.poisson(eta.exp() * (1.0 if likelihood == "poisson" else gamma))


def generate(case: Case) -> Data:
    rows, columns, components = case.rows, case.columns, case.components

    def labels(count: int) -> Tensor:
        return torch.randint(count, (rows,), dtype=torch.int32)

    if case.workload == "schools":
        return {"sigma": torch.tensor(cases.SCHOOL_SIGMAS), "y": torch.tensor(cases.SCHOOL_EFFECTS)}
    if case.workload == "vae":
        return {"x": torch.bernoulli(torch.full((rows, columns), 0.13))}
    if case.workload == "mixture":
        return {"x": 3 * randn(components, columns)[labels(components)] + randn(rows, columns)}
    data: Data = {}
    if case.workload == "counts":
        eta = randn(rows, components) @ randn(components, columns) / components**0.5
    elif case.workload == "local":
        eta = 1 + 0.5 * randn(rows)
    elif case.groups:
        g = labels(case.groups) * (labels(2) if case.skewed else 1)
        data = {"x": randn(rows), "g": g}
        eta = 0.5 * randn(case.groups)[g] + 0.3 * randn(case.groups)[g] * data["x"]
        if case.crossed:
            data["h"] = labels(cases.CROSSED_GROUPS)
            eta += 0.3 * randn(cases.CROSSED_GROUPS)[data["h"]]
    else:
        data = {"x": randn(rows, columns)}
        eta = data["x"] @ randn(columns) / columns**0.5
    return data | {"y": draw_outcome(case.likelihood or "negative_binomial", eta)}


# ---- Models. The expert's counts leave out log(y!), a constant that could be added up once. ----


def normal(scale: float, *shape: int) -> Any:
    return dist.Normal(torch.zeros(shape), scale).to_event(len(shape))


def log_normal(*shape: int) -> Any:
    return dist.LogNormal(torch.zeros(shape), 1.0).to_event(len(shape))


def sample_spread(case: Case) -> Any:
    return None if case.likelihood in ("bernoulli", "poisson") else sample("s", log_normal())


def negative_binomial_terms(y: Tensor, eta: Tensor, phi: Tensor) -> Tensor:
    logits, total = eta - phi.log(), y + phi
    return total.lgamma() - phi.lgamma() + y * logits - total * softplus(logits)


def observe(case: Case, expert: bool, eta: Tensor, spread: Any, y: Tensor) -> None:
    if case.likelihood == "bernoulli":
        sample("y", dist.Bernoulli(logits=eta), obs=y)
    elif case.likelihood == "normal":
        sample("y", dist.Normal(eta, spread), obs=y)
    elif case.likelihood == "student_t":
        sample("y", dist.StudentT(4.0, eta, spread), obs=y)
    elif case.likelihood == "poisson" and expert:
        pyro.factor("y", y * eta - eta.exp())
    elif case.likelihood == "poisson":
        sample("y", dist.Poisson(eta.exp()), obs=y)
    elif expert:
        pyro.factor("y", negative_binomial_terms(y, eta, spread))
    else:
        sample("y", dist.NegativeBinomial(spread, logits=eta - spread.log()), obs=y)


def regression(case: Case, expert: bool, data: Data) -> None:
    x, y = data["x"], data["y"]
    w, b = sample("w", normal(1.0, case.columns)), sample("b", normal(1.0))
    spread = sample_spread(case)
    chosen = None
    if case.batch:  # with replacement, since a plate's own subsampling permutes all the rows
        chosen = torch.randint(case.rows, (case.batch,))
        x, y = x.index_select(0, chosen), y.index_select(0, chosen)
    with plate("rows", case.rows, subsample=chosen):
        observe(case, expert, x @ w + b, spread, y)


def multilevel(case: Case, expert: bool, data: Data) -> None:
    mu = sample("mu", normal(1.0, 2))
    tau = sample("tau", dist.HalfNormal(torch.ones(2)).to_event(1))
    spread = sample_spread(case)
    with plate("groups", case.groups):
        a, b = sample("a", dist.Normal(mu[0], tau[0])), sample("b", dist.Normal(mu[1], tau[1]))
    eta = torch.addcmul(a.index_select(0, data["g"]), b.index_select(0, data["g"]), data["x"])
    if case.crossed:
        eta = eta + sample("c", normal(1.0, cases.CROSSED_GROUPS)).index_select(0, data["h"])
    with plate("rows", case.rows):
        observe(case, expert, eta, spread, data["y"])


def mixture(case: Case, expert: bool, data: Data) -> None:
    x, shape = data["x"], (case.components, case.columns)
    weights = sample("weights", dist.Dirichlet(torch.ones(case.components)))
    loc, scale = sample("loc", normal(5.0, *shape)), sample("scale", log_normal(*shape))
    components = dist.Normal(loc, scale).to_event(1)
    with plate("rows", case.rows):
        if expert:  # the square expanded into two matrix products
            precision = scale**-2
            offset = components.log_prob(torch.zeros(case.columns)) + weights.log()
            parts = torch.addmm(offset, x, (loc * precision).T) - (x * x) @ (precision / 2).T
            pyro.factor("x", parts.logsumexp(-1))
        else:
            sample("x", dist.MixtureSameFamily(dist.Categorical(weights), components), obs=x)


def local(case: Case, expert: bool, data: Data) -> None:
    mu, sigma = sample("mu", normal(1.0)), sample("sigma", dist.HalfNormal(1.0))
    spread = sample_spread(case)
    with plate("rows", case.rows):
        observe(case, expert, sample("z", dist.Normal(mu, sigma)), spread, data["y"])


def counts(case: Case, expert: bool, data: Data) -> None:
    w = sample("w", normal(0.25, case.components, case.columns))
    phi = sample("phi", log_normal(case.columns))
    with plate("cells", case.rows):
        eta = sample("z", normal(1.0, case.components)) @ w
        if expert:
            pyro.factor("y", negative_binomial_terms(data["y"], eta, phi).sum(-1))
        else:
            outcome = dist.NegativeBinomial(phi, logits=eta - phi.log())
            sample("y", outcome.to_event(1), obs=data["y"])


def schools(case: Case, expert: bool, data: Data) -> None:
    mu, tau = sample("mu", normal(5.0)), sample("tau", dist.HalfCauchy(5.0))
    with plate("schools", case.rows):
        effect = mu + tau * sample("theta", normal(1.0))
        sample("y", dist.Normal(effect, data["sigma"]), obs=data["y"])


def layer(name: str, x: Tensor, width: int) -> Tensor:
    weights = pyro.param(f"{name}.w", lambda: 0.03 * randn(x.shape[-1], width))
    return torch.addmm(pyro.param(f"{name}.b", lambda: torch.zeros(width)), x, weights)


def vae(case: Case, expert: bool, data: Data) -> None:
    with plate("rows", case.rows):
        z = sample("z", normal(1.0, cases.VAE_LATENT))
        logits = layer("d2", softplus(layer("d1", z, cases.VAE_HIDDEN)), case.columns)
        sample("x", dist.Bernoulli(logits=logits).to_event(1), obs=data["x"])


def vae_guide(data: Data) -> None:
    h = softplus(layer("e1", data["x"], cases.VAE_HIDDEN))
    loc, log_scale = layer("loc", h, cases.VAE_LATENT), layer("scale", h, cases.VAE_LATENT)
    with plate("rows", len(h)):
        sample("z", dist.Normal(loc, log_scale.exp()).to_event(1))


MODELS: dict[str, Callable[[Case, bool, Data], None]] = {
    "logistic": regression,
    "minibatch": regression,
    "multilevel": multilevel,
    "multilevel_few": multilevel,
    "mixture": mixture,
    "local": local,
    "counts": counts,
    "schools": schools,
    "vae": vae,
}

# ---- Timing ----


def time_spelling(case: Case, expert: bool, data: Data, steps: int = 10) -> tuple[float, float]:
    """Return the seconds of a step, and of the first one."""
    pyro.clear_param_store()
    start = time.perf_counter()
    model = functools.partial(MODELS[case.workload], case, expert)
    guide = vae_guide if case.workload == "vae" else AutoNormal(model, init_loc_fn=init_to_feasible)
    svi = SVI(
        model, guide, pyro.optim.Adam({"lr": 1e-3, "fused": True}), Trace_ELBO(case.particles)
    )
    svi.step(data)
    setup = time.perf_counter() - start

    def run() -> None:
        if not math.isfinite(sum(svi.step(data) for _ in range(steps))):
            raise FloatingPointError("a loss is not finite")
        if torch.get_default_device().type == "cuda":
            torch.cuda.synchronize()

    return cases.median_seconds(run) / steps, setup


def measure(case: Case, device: str) -> cases.Measurement:
    if device != "cpu":  # setting any default device slows every call a little
        torch.set_default_device(device)
    torch.set_default_dtype(torch.float64 if case.precision == 64 else torch.float32)
    torch.set_float32_matmul_precision("high" if case.tf32 and device == "cuda" else "highest")
    pyro.set_rng_seed(0)
    data = generate(case)
    plain, setup = time_spelling(case, False, data)
    times = {"plain": plain}
    counted = case.likelihood in ("poisson", "negative_binomial")
    if counted or case.workload in ("mixture", "counts"):
        times["expert"] = time_spelling(case, True, data)[0]
    hardware = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    return cases.Measurement(times, setup, hardware)


if __name__ == "__main__":
    pyro.enable_validation(False)
    sys.exit(cases.main("pyro", pyro.__version__, measure))
