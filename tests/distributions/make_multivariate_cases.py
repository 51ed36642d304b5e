"""Writes multivariate_cases.json: NumPyro's log densities, gradients and moments in float64.

Each case is a batch of three. The first two are ordinary, and the last is one at which the
textbook formula cancels in float32. Every input is a float32 number.
"""

import itertools
import json
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln, logsumexp

jax.config.update("jax_enable_x64", True)
numpyro.enable_validation(False)  # its tolerances are finer than the rounding to float32


def shares(weights):
    """Pyro rescales probs, which shows in their gradient. NumPyro does not."""
    return weights / weights.sum(-1, keepdims=True)


class OneHot(dist.MultinomialProbs):
    def __init__(self, probs):
        super().__init__(shares(probs), 1)


class Concrete:
    """Equation 10 of Maddison, Mnih and Teh (2017); NumPyro has only the binary case."""

    def __init__(self, temperature, logits):
        self.temperature, self.logits = temperature, logits

    def log_prob(self, y):
        size, t = y.shape[-1], self.temperature
        top = (self.logits - (t[:, None] + 1) * jnp.log(y)).sum(-1)
        bottom = size * logsumexp(self.logits - t[:, None] * jnp.log(y), -1)
        return gammaln(size) + (size - 1) * jnp.log(t) + top - bottom


class EveryPath:
    """A hidden Markov model with normal observations, summed over all its paths."""

    def __init__(self, initial, transition, loc):
        _, steps, states = loc.shape
        paths = np.array(list(itertools.product(range(states), repeat=steps + 1)))
        time = np.arange(steps)
        moves = jax.nn.log_softmax(transition)[:, time, paths[:, :-1], paths[:, 1:]]
        self.log_weights = jax.nn.log_softmax(initial)[:, paths[:, 0]] + moves.sum(-1)
        self.locs = loc[:, time, paths[:, 1:]]
        weights = jnp.exp(self.log_weights)[..., None]
        self.mean = (weights * self.locs).sum(1)
        self.variance = (weights * (self.locs - self.mean[:, None]) ** 2).sum(1) + 1

    def log_prob(self, y):
        return logsumexp(self.log_weights + dist.Normal(self.locs).log_prob(y[:, None]).sum(-1), -1)


class Ordinal(dist.OrderedLogistic):
    """NumPyro subtracts two sigmoids, which leaves nothing of a far tail even in float64."""

    def log_prob(self, value):
        ends = jnp.full((len(value), 1), 1e3)
        cuts = jnp.concatenate([-ends, self.cutpoints, ends], -1) - self.predictor.reshape(-1, 1)
        low, high = (cuts[np.arange(len(value)), value + i] for i in (0, 1))
        upper = low + high > 0
        a, b = jnp.where(upper, -low, high), jnp.where(upper, -high, low)
        return jnp.log(jax.nn.sigmoid(a) - jax.nn.sigmoid(b))


class ZeroSum:
    """One row at a time, since NumPyro's takes no batch of scales."""

    def __init__(self, scale):
        self.rows = [dist.ZeroSumNormal(s, (4,)) for s in scale]
        self.mean = jnp.stack([row.mean for row in self.rows])
        self.variance = jnp.stack([row.variance for row in self.rows])

    def log_prob(self, value):
        value = value - value.mean(-1, keepdims=True)  # for the gradient within the plane
        return jnp.stack([row.log_prob(x) for row, x in zip(self.rows, value, strict=True)])


def rounded(x):
    return np.asarray(x, np.float32).astype(np.float64)


def cases():
    random = np.random.default_rng(1)
    probs = np.array([[8, 4, 3, 1], [1, 1, 7, 7], [2**-14, 4 - 2**-14, 4, 8]]) / 16
    logits = np.array([[0.3, -1, 2, 0], [-3, 0.5, 0.5, 1], [1000, 1012, 960, 1000.5]])
    simplex = np.array([[1, 2, 5, 8], [13, 1, 1, 1], [2 + 2**-9, 2 - 2**-9, 4, 8]]) / 16
    alpha = np.array([[1, 2, 3, 0.5], [0.1, 0.2, 9, 4], [1e6, 1e6, 2e6, 4e6]])
    counts = np.array([[3, 0, 1, 2], [0, 0, 0, 0], [1000300, 999100, 2001000, 3999600]])
    even = np.vstack([probs[:2], [[0.125, 0.125, 0.25, 0.5]]])
    cuts = np.array([[-1, 0.5, 2], [0, 0.1, 5], [0, 1, 1 + 2**-12]])
    loc, point = random.normal(size=(2, 3, 3))
    lower = np.tril(random.normal(size=(3, 3, 3)), -1) + np.eye(3) * random.uniform(1, 2, (3, 3, 1))
    lower = np.round(lower * 8) / 8
    covariance = lower @ lower.swapaxes(1, 2)
    df = np.array([2.5, 7, 2.0**12])
    spread = covariance[::-1] * np.array([1, 3, 0])[:, None, None]
    spread[2] = df[2] * covariance[2] + 32 * covariance[0]
    factor = np.round(random.normal(size=(3, 3, 2)) * 8) / 8
    diagonal = np.array([[1, 0.5, 2], [0.1, 3, 0.3], [2**-14] * 3])
    near = np.vstack([point[:2], [factor[2] @ [1.5, -2] + [2**-7, 0, -(2**-8)]]])
    correlation = lower / np.linalg.norm(lower, axis=-1, keepdims=True)
    correlation[2] = np.eye(3) + np.tril(np.full((3, 3), 2**-13), -1)
    temperature = np.array([0.5, 2, 0.02])
    scale = np.array([0.5, 3, 1e-3])
    places, one_hot = np.array([2, 0, 1]), np.eye(4, dtype=int)[[2, 0, 0]]
    return {
        "categorical": (lambda p: dist.Categorical(shares(p)), [probs], np.array([2, 3, 0])),
        "categorical_logits": (lambda x: dist.Categorical(logits=x), [logits], places),
        "ordered_logistic": (Ordinal, [np.array([0.3, -1, 40]), cuts], np.array([3, 0, 2])),
        "one_hot_categorical": (OneHot, [probs], one_hot),
        "one_hot_categorical_logits": (lambda x: OneHot(jax.nn.softmax(x)), [logits], one_hot),
        "multinomial": (
            lambda n, p: dist.Multinomial(n, shares(p)),
            [counts.sum(-1), even],
            counts,
        ),
        "multinomial_logits": (
            lambda n, x: dist.Multinomial(n, logits=x),
            [counts.sum(-1) // [1, 1, 1000], np.log(even) + 3],
            np.vstack([counts[:2], [[1030, 980, 2000, 3990]]]),
        ),
        "dirichlet_multinomial": (dist.DirichletMultinomial, [alpha, counts.sum(-1)], counts),
        "dirichlet": (dist.Dirichlet, [alpha], simplex),
        "relaxed_bernoulli": (
            lambda t, p: dist.RelaxedBernoulli(t, probs=p),
            [temperature, np.array([0.3, 0.9, 1e-6])],
            np.array([0.2, 0.7, 1e-30]),
        ),
        "relaxed_bernoulli_logits": (
            lambda t, x: dist.RelaxedBernoulli(t, logits=x),
            [temperature, np.array([-1, 2, 30.0])],
            np.array([0.2, 0.7, 1 - 2**-20]),
        ),
        "relaxed_one_hot_categorical": (
            lambda t, p: Concrete(t, jnp.log(p)),
            [temperature, probs],
            simplex,
        ),
        "relaxed_one_hot_categorical_logits": (Concrete, [temperature, logits], simplex),
        "multivariate_normal": (dist.MultivariateNormal, [loc, covariance], point),
        "multivariate_normal_cholesky": (
            lambda m, s: dist.MultivariateNormal(m, scale_tril=jnp.tril(s)),
            [loc, lower * scale[:, None, None]],
            point,
        ),
        "low_rank_multivariate_normal": (
            dist.LowRankMultivariateNormal,
            [loc * [[1], [1], [0]], factor, diagonal],
            near,
        ),
        "multivariate_student_t": (
            dist.MultivariateStudentT,
            [np.array([2.5, 7, 1e6]), loc, lower],
            point,
        ),
        "gaussian_random_walk": (lambda s: dist.GaussianRandomWalk(s, 3), [scale], point),
        "zero_sum_normal": (ZeroSum, [scale], simplex - 0.25),
        "lkj_cholesky": (lambda c: dist.LKJCholesky(3, c), [np.array([0.5, 2, 1e6])], correlation),
        "wishart": (dist.Wishart, [df, covariance], spread),
        "wishart_cholesky": (
            lambda n, s: dist.Wishart(n, scale_tril=jnp.tril(s)),
            [df, lower],
            spread,
        ),
        "discrete_hmm": (
            EveryPath,
            [
                random.normal(size=(3, 2)),
                random.normal(size=(3, 4, 2, 2)) * np.array([1, 1, 60])[:, None, None, None],
                random.normal(size=(3, 4, 2)) * np.array([1, 1, 15])[:, None, None],
            ],
            random.normal(size=(3, 4)),
        ),
    }


def moments(name, made):
    if name.startswith(("categorical", "ordered")):
        places = np.arange(made.probs.shape[-1])
        mean = made.probs @ places
        return mean, (made.probs * (places - mean[:, None]) ** 2).sum(-1)
    if name.startswith(("relaxed", "lkj")):
        return None
    return made.mean, made.variance


def tabulate(name, make, arguments, value):
    inputs = [x if x.dtype.kind == "i" else rounded(x) for x in [*arguments, value]]
    real = [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]

    def score(*moved):
        given = [moved[real.index(i)] if i in real else x for i, x in enumerate(inputs)]
        log_prob = make(*given[:-1]).log_prob(given[-1])
        return log_prob.sum(), log_prob

    slopes = jax.grad(score, range(len(real)), has_aux=True)
    gradients, log_prob = jax.jit(slopes)(*(inputs[i] for i in real))
    table = {f"input{i}": x for i, x in enumerate(inputs)} | {"log_prob": log_prob}
    table |= {f"gradient{i}": gradient for i, gradient in zip(real, gradients, strict=True)}
    if found := jax.jit(lambda: moments(name, make(*inputs[:-1])))():
        table |= {"mean": found[0], "variance": found[1]}
    return {f"{name}/{key}": np.asarray(x).tolist() for key, x in table.items()}


def main():
    tables = [tabulate(name, *case) for name, case in cases().items()]
    lines = [
        f'"{key}": {json.dumps(x, allow_nan=False)}' for table in tables for key, x in table.items()
    ]
    path = pathlib.Path(__file__).with_name("multivariate_cases.json")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
