"""NumPyro twins of the models in bench/posteriors/, with the same sites.

MODELS[name](**load_data(name)) runs one. The data comes from the folder KILN_POSTERIORDB.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, lax
from jax.scipy.special import logsumexp
from numpyro.distributions import constraints

RUNGE_KUTTA_STEPS = 8  # between two observations, as in bench/posteriors/dynamics.c


def load_data(name: str) -> dict[str, Any]:
    """The data as keyword arguments: lists become arrays, and numbers stay numbers."""
    path = Path(os.environ["KILN_POSTERIORDB"]) / name / "data.json"
    members = json.loads(path.read_text())
    return {key: np.asarray(v) if isinstance(v, list) else v for key, v in members.items()}


def flat(support: constraints.Constraint, *event_shape: int) -> dist.Distribution:
    return dist.ImproperUniform(support, (), event_shape)


def flat_linear_mean(*predictors: np.ndarray) -> Array:
    design = np.column_stack([np.ones(len(predictors[0])), *predictors])
    return design @ numpyro.sample("beta", flat(constraints.real, design.shape[1]))


def observe_normal(y: np.ndarray, mean: Array, sigma_prior: dist.Distribution) -> None:
    sigma = numpyro.sample("sigma", sigma_prior)
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mean, sigma), obs=y)


def blr(X: np.ndarray, y: np.ndarray, **_: Any) -> None:
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([X.shape[1]]).to_event(1))
    observe_normal(y, X @ beta, dist.HalfNormal(10))


def earnings(earn: np.ndarray, height: np.ndarray, male: np.ndarray, **_: Any) -> None:
    mean = flat_linear_mean(height, male, height * male)
    observe_normal(np.log(earn), mean, flat(constraints.positive))


def kidiq(kid_score: np.ndarray, mom_hs: np.ndarray, mom_iq: np.ndarray, **_: Any) -> None:
    mean = flat_linear_mean(mom_hs, mom_iq, mom_hs * mom_iq)
    observe_normal(kid_score, mean, dist.HalfCauchy(2.5))


def kilpisjarvi(x: np.ndarray, y: np.ndarray, **priors: float) -> None:
    alpha = numpyro.sample("alpha", dist.Normal(priors["pmualpha"], priors["psalpha"]))
    beta = numpyro.sample("beta", dist.Normal(priors["pmubeta"], priors["psbeta"]))
    observe_normal(y, alpha + beta * x, flat(constraints.positive))


def mesquite(weight: np.ndarray, **columns: np.ndarray) -> None:
    names = ["diam1", "diam2", "canopy_height", "total_height", "density", "group"]
    mean = flat_linear_mean(*(columns[name] for name in names))
    observe_normal(weight, mean, flat(constraints.positive))


def nes(partyid7: np.ndarray, age_discrete: np.ndarray, **columns: np.ndarray) -> None:
    mean = flat_linear_mean(
        columns["real_ideo"],
        columns["race_adj"],
        *(np.equal(age_discrete, group) for group in (2, 3, 4)),
        columns["educ1"],
        columns["gender"],
        columns["income"],
    )
    observe_normal(partyid7, mean, flat(constraints.positive))


def eight_schools(J: int, y: np.ndarray, sigma: np.ndarray) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", J):
        eta = numpyro.sample("eta", dist.Normal(0, 1))
        theta = numpyro.deterministic("theta", mu + tau * eta)
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def gp_poisson(N: int, x: np.ndarray, k: np.ndarray, **_: Any) -> None:
    rho = numpyro.sample("rho", dist.Gamma(25, 4))
    alpha = numpyro.sample("alpha", dist.HalfNormal(2))
    eta = numpyro.sample("eta", dist.Normal(0, 1).expand([N]).to_event(1))
    covariance = alpha**2 * jnp.exp(-0.5 * ((x[:, None] - x) / rho) ** 2) + 1e-10 * np.eye(N)
    f = numpyro.deterministic("f", jnp.linalg.cholesky(covariance) @ eta)
    with numpyro.plate("points", N):
        numpyro.sample("k", dist.Poisson(jnp.exp(f)), obs=k)


def ark(K: int, T: int, y: np.ndarray) -> None:
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([K]).to_event(1))
    lagged = np.column_stack([y[K - lag : T - lag] for lag in range(1, K + 1)])
    observe_normal(y[K:], alpha + lagged @ beta, dist.HalfCauchy(2.5))


def arma(y: np.ndarray, **_: Any) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi = numpyro.sample("phi", dist.Normal(0, 2))
    theta = numpyro.sample("theta", dist.Normal(0, 2))

    def step(mean: Array, value: Array) -> tuple[Array, Array]:
        return mu + phi * value + theta * (value - mean), mean

    observe_normal(y, lax.scan(step, mu + phi * mu, jnp.asarray(y))[1], dist.HalfCauchy(2.5))


def ordered_pair(name: str, low: float, high: float) -> Array:
    pair = numpyro.sample(name, flat(constraints.positive_ordered_vector, 2))
    numpyro.factor(f"{name}_prior", dist.Normal(np.array([low, high]), 1).log_prob(pair).sum())
    return pair


def observe_two_states(concentration: np.ndarray, log_emissions: Array) -> None:
    """The forward algorithm from a uniform start; log_emissions is steps by states."""
    rows = [numpyro.sample(f"theta{j + 1}", dist.Dirichlet(concentration[j])) for j in range(2)]
    log_transitions = jnp.log(jnp.stack(rows))

    def step(forward: Array, log_emission: Array) -> tuple[Array, None]:
        return logsumexp(forward[:, None] + log_transitions, axis=0) + log_emission, None

    forward = lax.scan(step, log_emissions[0] - np.log(2), log_emissions[1:])[0]
    numpyro.factor("y", logsumexp(forward))


def hmm_example(y: np.ndarray, **_: Any) -> None:
    mu = ordered_pair("mu", 3, 10)
    observe_two_states(np.ones((2, 2)), dist.Normal(mu, 1).log_prob(y[:, None]))


def hmm_drive(u: np.ndarray, v: np.ndarray, alpha: np.ndarray, **_: Any) -> None:
    speed = dist.Exponential(ordered_pair("phi", 0, 3))
    distance = dist.Exponential(ordered_pair("lambda", 0, 3))
    log_emissions = speed.log_prob(u[:, None]) + distance.log_prob(v[:, None])
    observe_two_states(alpha.astype(float), log_emissions)


def lotka_volterra(ts: np.ndarray, y_init: np.ndarray, y: np.ndarray, **_: Any) -> None:
    loc, scale = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    theta = numpyro.sample("theta", dist.TruncatedNormal(loc, scale, low=0).to_event(1))
    start = numpyro.sample("z_init", dist.LogNormal(np.log(10), 1).expand([2]).to_event(1))
    sigma = numpyro.sample("sigma", dist.LogNormal(-1, 1).expand([2]).to_event(1))

    def slope(z: Array) -> Array:
        return z * jnp.stack([theta[0] - theta[1] * z[1], theta[3] * z[0] - theta[2]])

    def step(z: Array, h: Array) -> tuple[Array, Array]:
        k1 = slope(z)
        k2 = slope(z + h / 2 * k1)
        k3 = slope(z + h / 2 * k2)
        k4 = slope(z + h * k3)
        z = z + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return z, z

    widths = jnp.repeat(np.diff(ts, prepend=0) / RUNGE_KUTTA_STEPS, RUNGE_KUTTA_STEPS)
    path = lax.scan(step, start, widths)[1][RUNGE_KUTTA_STEPS - 1 :: RUNGE_KUTTA_STEPS]
    numpyro.sample("y_init", dist.LogNormal(jnp.log(start), sigma).to_event(1), obs=y_init)
    with numpyro.plate("years", len(ts)):
        numpyro.sample("y", dist.LogNormal(jnp.log(path), sigma).to_event(1), obs=y)


MODELS: dict[str, Callable[..., None]] = {
    "arK-arK": ark,
    "arma-arma11": arma,
    "bball_drive_event_0-hmm_drive_0": hmm_drive,
    "earnings-logearn_interaction": earnings,
    "eight_schools-eight_schools_noncentered": eight_schools,
    "gp_pois_regr-gp_pois_regr": gp_poisson,
    "hmm_example-hmm_example": hmm_example,
    "hudson_lynx_hare-lotka_volterra": lotka_volterra,
    "kidiq-kidscore_interaction": kidiq,
    "kilpisjarvi_mod-kilpisjarvi": kilpisjarvi,
    "mesquite-mesquite": mesquite,
    "nes1972-nes": nes,
    "sblrc-blr": blr,
}
