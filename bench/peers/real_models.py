"""The models of bench/real/ in NumPyro, with the same names, spelled for speed.

They draw minibatches with replacement, since a plate's own subsampling permutes all the rows. They
leave out terms of the data alone, write the densities of large arrays by hand, and take a KL term
exactly where Kiln does. A `kernel` is Kiln's `weight` with its axes in the order that JAX prefers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax, nn, random
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln
from numpyro import factor, param, sample
from numpyro.distributions import constraints, transforms
from numpyro_steps import iid

Layer = Callable[[Array], Array]


@dataclass
class Step:
    """What a model and its guide share in one step."""

    n: SimpleNamespace  # the sizes
    data: dict[str, Array]
    key: Any
    number: Any

    def rows(self, count: int) -> Array:
        return random.randint(self.key, (self.n.batch,), 0, count)

    def noise(self, *shape: int) -> Array:
        """The standard normals behind a handwritten guide's one latent."""
        return random.normal(random.fold_in(self.key, 1), shape)

    def dropout(self, x: Array, chance: float) -> Array:
        kept = random.bernoulli(random.fold_in(self.key, 2), 1 - chance, x.shape)
        return x * kept / (1 - chance)

    def minibatch(self, *names: str) -> tuple[Any, ...]:
        """The weight of a row, and then the minibatch of each array."""
        count = len(self.data[names[0]])
        rows = self.rows(count)
        return count / self.n.batch, *(self.data[name][rows] for name in names)


# ---- Layers and sites ----


def uniform_param(name: str, fan_in: int, *shape: int) -> Any:
    bound = 1 / math.sqrt(fan_in)
    return param(name, lambda key: random.uniform(key, shape, minval=-bound, maxval=bound))


def linear(name: str, inputs: int, outputs: int, bias: bool = True, mask: Any = 1) -> Layer:
    kernel = uniform_param(f"{name}.kernel", inputs, inputs, outputs) * mask
    offset = uniform_param(f"{name}.bias", inputs, outputs) if bias else 0.0
    return lambda x: x @ kernel + offset


def dense(name: str, x: Array, outputs: int) -> Array:
    return linear(name, x.shape[-1], outputs)(x)


def normalize(name: str, x: Array, axis: int) -> Array:
    """Batch norm over axis 0, without the running statistics that Kiln keeps, or layer norm."""
    width = x.shape[-1]
    x = (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 1e-5)
    return x * param(f"{name}.weight", jnp.ones(width)) + param(f"{name}.bias", jnp.zeros(width))


def classify(s: Step, features: Array, label: Array, weight: float) -> None:
    width, classes = features.shape[-1], s.n.classes
    weights = sample("out.weight", iid(dist.Normal(), classes, width))
    logits = features @ weights.T + uniform_param("out.bias", width, classes)
    factor("label", weight * (nn.one_hot(label, classes) * nn.log_softmax(logits)).sum())


def propose(name: str, value: Array, loss: Array) -> None:
    """A guide's latent, with what it adds to the loss."""
    sample(name, dist.Delta(value, log_density=loss, event_dim=value.ndim))


def proposed(name: str, *shape: int) -> Any:
    """That latent in the model, where it has no density."""
    return sample(name, iid(dist.Normal().mask(False), *shape))


def negative_binomial(counts: Array, log_mean: Array, log_dispersion: Array) -> tuple[Any, Any]:
    """The log probability of 0, and the log odds of the counts against 0 but for log(counts!)."""
    dispersion, log_sum = jnp.exp(log_dispersion), jnp.logaddexp(log_mean, log_dispersion)
    odds = counts * (log_mean - log_sum) + gammaln(counts + dispersion) - gammaln(dispersion)
    return dispersion * (log_dispersion - log_sum), odds


def log_factorials(counts: Array) -> Array:
    return gammaln(counts + 1).sum()


# ---- Single cells and tissues ----


def scvi(s: Step) -> None:
    n = s.n
    weight, counts, samples = s.minibatch("counts", "sample")
    inputs = jnp.concatenate([proposed("z", n.batch, n.latent), nn.one_hot(samples, n.samples)], -1)
    h = nn.relu(normalize("decoder.norm", dense("decoder", inputs, n.hidden), 0))
    log_mean = jnp.log(counts.sum(-1, keepdims=True)) + nn.log_softmax(dense("share", h, n.genes))
    zero, odds = negative_binomial(counts, log_mean, param("log_dispersion", jnp.zeros(n.genes)))
    gate = dense("gate", h, n.genes)
    inflated = jnp.where(counts == 0, jnp.logaddexp(gate, zero), zero + odds)
    factor("counts", weight * (inflated - nn.softplus(gate)).sum())


def scvi_guide(s: Step) -> None:
    n = s.n
    weight, counts = s.minibatch("counts")
    h = normalize("encoder.norm", dense("encoder", jnp.log1p(counts), n.hidden), 0)
    h = s.dropout(nn.relu(h), 0.1)
    loc, scale = dense("loc", h, n.latent), nn.softplus(dense("scale", h, n.latent)) + 1e-4
    kl = (0.5 * (loc**2 + scale**2 - 1) - jnp.log(scale)).sum()
    warm_up = jnp.minimum(1.0, (s.number + 1) / 2000)
    propose("z", loc + scale * s.noise(n.batch, n.latent), weight * warm_up * kl)


def scvi_constant(s: Step) -> Array:
    weight, counts = s.minibatch("counts")
    return weight * log_factorials(counts)


def cell2loc(s: Step) -> None:
    n = s.n
    sensitivity = sample("sensitivity", iid(dist.Gamma(4.0, 4.0), n.genes))
    ambient = sample("ambient", iid(dist.Gamma(1.0, 10.0), n.genes))
    spread = sample("spread", iid(dist.Exponential(3.0), n.genes))
    level = sample("level", iid(dist.Gamma(2.0, 2.0), n.types))
    abundance = sample("abundance", iid(dist.Gamma(5 * level, 5.0), n.spots, n.types))
    detection = sample("detection", iid(dist.Gamma(20.0, 20.0), n.spots))
    mean = (abundance @ s.data["signatures"] * sensitivity + ambient) * detection[:, None]
    zero, odds = negative_binomial(s.data["counts"], jnp.log(mean), -2 * jnp.log(spread))
    factor("counts", (zero + odds).sum())


# ---- Ratings and answers ----


def bpmf(s: Step) -> None:
    n = s.n
    mean, noise = sample("mean", dist.Normal(0, 5)), sample("noise", dist.HalfNormal())
    tastes = sample("tastes", iid(dist.Normal(0, 0.5), n.users, n.rank))
    traits = sample("traits", iid(dist.Normal(0, 0.5), n.films, n.rank))
    weight, user, film, rating = s.minibatch("user", "film", "rating")
    liking = (tastes[user] * traits[film]).sum(-1)
    factor("rating", weight * dist.Normal(mean + liking, noise).log_prob(rating).sum())


def crossed(s: Step) -> None:
    intercept, slope = sample("intercept", dist.Normal(0, 5)), sample("slope", dist.Normal(0, 2))
    mean = intercept + slope * s.data["critic"]
    for column, levels in ("user", s.n.users), ("film", s.n.films):
        scale = sample(f"{column}_sd", dist.HalfNormal())
        mean += sample(f"by_{column}", iid(dist.Normal(0, scale), levels))[s.data[column]]
    noise = sample("noise", dist.HalfNormal())
    factor("rating", dist.Normal(mean, noise).log_prob(s.data["rating"]).sum())


def irt(s: Step) -> None:
    n, correct = s.n, s.data["correct"]
    mean, spread = sample("mean_difficulty", dist.Normal(0, 2)), sample("spread", dist.HalfNormal())
    difficulty = sample("difficulty", iid(dist.Normal(mean, spread), n.items))
    discrimination = sample("discrimination", iid(dist.LogNormal(0, 0.5), n.items))
    logits = discrimination * (sample("ability", iid(dist.Normal(), n.people, 1)) - difficulty)
    surprise = nn.softplus(jnp.where(correct == 1, -logits, logits))
    factor("correct", -jnp.where(jnp.isnan(correct), 0, surprise).sum())


# ---- Sales ----


def mmm(s: Step) -> None:
    """The adstock is a sum of shifted slices, which XLA fuses with no array of windows."""
    n = s.n
    decay = sample("decay", iid(dist.Beta(2.0, 2.0), n.channels))
    half = sample("half", iid(dist.Gamma(4.0, 4.0), n.channels))
    slope = sample("slope", iid(dist.LogNormal(0.3, 0.4), n.channels))
    effect = sample("effect", iid(dist.Normal(-1, 1), n.channels))
    effect_sd = sample("effect_sd", iid(dist.HalfNormal(), n.channels))
    control = sample("control", iid(dist.Normal(0, 2), n.controls))
    control_sd = sample("control_sd", iid(dist.HalfNormal(), n.controls))
    trend = sample("trend", dist.GaussianRandomWalk(0.1, n.weeks))
    base = sample("base", iid(dist.Normal(0, 5), n.regions))
    noise = sample("noise", iid(dist.HalfNormal(), n.regions))
    beta = sample("beta", iid(dist.LogNormal(effect, effect_sd), n.regions, n.channels))
    gamma = sample("gamma", iid(dist.Normal(control, control_sd), n.regions, n.controls))
    weights = nn.softmax(jnp.arange(n.lags)[::-1, None] * jnp.log(decay), 0)
    adstock = sum(weights[i] * s.data["spending"][:, i : i + n.weeks] for i in range(n.lags))
    response = nn.sigmoid(slope * (jnp.log(adstock) - jnp.log(half)))
    mean = base[:, None] + trend + (response * beta[:, None]).sum(-1)
    mean += (s.data["controls"] * gamma[:, None]).sum(-1)
    factor("sales", dist.Normal(mean, noise[:, None]).log_prob(s.data["sales"]).sum())


# ---- Densities of images ----


def deep_gamma(s: Step) -> None:
    n, shape = s.n, 0.1
    top = sample("w_top", iid(dist.Gamma(shape, 0.3), n.top, n.middle))
    middle = sample("w_middle", iid(dist.Gamma(shape, 0.3), n.middle, n.bottom))
    bottom = sample("w_bottom", iid(dist.Gamma(shape, 0.3), n.bottom, n.pixels))
    z = sample("z_top", iid(dist.Gamma(shape, shape), n.faces, n.top))
    z = sample("z_middle", dist.Gamma(shape, shape / (z @ top)).to_event(2))
    z = sample("z_bottom", dist.Gamma(shape, shape / (z @ middle)).to_event(2))
    rate = z @ bottom
    factor("pixels", (s.data["pixels"] * jnp.log(rate) - rate).sum())


def flow(s: Step) -> None:
    n = s.n
    column, unit = jnp.arange(n.columns) * n.hidden, jnp.arange(n.hidden) * (n.columns - 1)
    into, across, out = column[:, None] <= unit, unit[:, None] <= unit, unit[:, None] < column

    def masked(name: str, x: Array, mask: Array) -> Array:
        return linear(name, mask.shape[0], mask.shape[1], mask=mask)(x)

    weight, x = s.minibatch("x")
    log_scales = 0.0
    for layer in (f"flow{i}" for i in range(n.layers)):
        h = nn.relu(masked(f"{layer}.first", x, into))
        h = nn.relu(masked(f"{layer}.second", h, across))
        log_scale = masked(f"{layer}.log_scale", h, out)
        x = ((x - masked(f"{layer}.shift", h, out)) * jnp.exp(-log_scale))[:, ::-1]
        log_scales += log_scale
    factor("x", weight * (dist.Normal().log_prob(x) - log_scales).sum())


# ---- Lineages ----


def pyrocov(s: Step) -> None:
    n = s.n
    effects = sample("effects", iid(dist.Laplace(0, 0.05), n.mutations))
    rate_sd, level_sd = sample("rate_sd", dist.LogNormal(-2)), sample("level_sd", dist.LogNormal())
    mean_level = sample("mean_level", iid(dist.Normal(0, 2), n.lineages))
    mean_rate = s.data["mutations"] @ effects
    rate = sample("rate", iid(dist.Normal(mean_rate, rate_sd), n.places, n.lineages))
    level = sample("level", iid(dist.Normal(mean_level, level_sd), n.places, n.lineages))
    time = jnp.arange(n.times)[:, None] / n.times - 0.5
    log_shares = nn.log_softmax(level[:, None] + rate[:, None] * time)
    factor("counts", (s.data["counts"] * log_shares).sum())


def pyrocov_constant(s: Step) -> Array:
    return log_factorials(s.data["counts"]) - log_factorials(s.data["counts"].sum(-1))


# ---- Gaussian processes ----


def covariance(a: Array, b: Array, variance: Array) -> Array:
    squares = (a**2).sum(-1)[:, None] + (b**2).sum(-1)
    return variance * jnp.exp(a @ b.T - 0.5 * squares)


def gp(s: Step) -> None:
    x = s.data["x"] / sample("length", iid(dist.LogNormal(), s.n.columns))
    variance, noise = sample("variance", dist.LogNormal()), sample("noise", dist.LogNormal())
    matrix = covariance(x, x, variance) + (noise**2 + 1e-3) * jnp.eye(s.n.rows)
    sample("y", dist.MultivariateNormal(jnp.zeros(s.n.rows), matrix), obs=s.data["y"])


def svgp(s: Step) -> None:
    n = s.n
    length = jnp.exp(param("log_length", jnp.zeros(n.columns)))
    variance, noise = (jnp.exp(param(f"log_{name}", 0.0)) for name in ("variance", "noise"))
    points = param("points", s.data["start"]) / length
    lower = jnp.linalg.cholesky(covariance(points, points, variance) + 1e-3 * jnp.eye(n.inducing))
    weight, x, y = s.minibatch("x", "y")
    weights = solve_triangular(lower, covariance(points, x / length, variance), lower=True)
    fit = dist.Normal(proposed("u", n.inducing) @ weights, noise).log_prob(y)
    factor("y", weight * (fit - 0.5 * (variance - (weights**2).sum(0)) / noise**2).sum())


def svgp_guide(s: Step) -> None:
    size = s.n.inducing
    loc, raw = param("u_loc", jnp.zeros(size)), param("u_raw", jnp.zeros((size, size)))
    lower = jnp.diag(jnp.exp(jnp.diag(raw))) + jnp.tril(raw, -1)
    kl = 0.5 * ((lower**2).sum() + (loc**2).sum() - size) - jnp.trace(raw)
    propose("u", loc + lower @ s.noise(size), kl)


# ---- Series ----


def pieces(s: Step) -> tuple[float, Array, Array]:
    """The weight of a piece, and with time first its notes and whether it is still playing."""
    weight, notes, length = s.minibatch("notes", "length")
    return weight, notes.swapaxes(0, 1), jnp.arange(s.n.steps)[:, None] < length


def first_state(s: Step, name: str) -> Array:
    return jnp.broadcast_to(param(name, jnp.zeros(s.n.latent)), (s.n.batch, s.n.latent))


def dmm(s: Step) -> None:
    """The guide has drawn every state, so this needs no loop."""
    n = s.n
    weight, notes, playing = pieces(s)
    z = proposed("z", n.steps, n.batch, n.latent)
    last = jnp.concatenate([first_state(s, "first")[None], z[:-1]])
    gate = nn.sigmoid(dense("gate2", nn.relu(dense("gate1", last, n.transition)), n.latent))
    proposal = dense("proposal2", nn.relu(dense("proposal1", last, n.transition)), n.latent)
    loc = (1 - gate) * dense("drift", last, n.latent) + gate * proposal
    scale = nn.softplus(dense("spread", nn.relu(proposal), n.latent))
    h = nn.relu(dense("emission1", z, n.emission))
    logits = dense("emission3", nn.relu(dense("emission2", h, n.emission)), n.notes)
    moved = dist.Normal(loc, scale).log_prob(z).sum(-1)
    heard = (notes * logits - nn.softplus(logits)).sum(-1)
    factor("notes", weight * (playing * (moved + heard)).sum())


def dmm_guide(s: Step) -> None:
    n = s.n
    weight, notes, playing = pieces(s)
    recall = linear("recall", n.memory, n.memory, bias=False)
    combine = linear("combine", n.latent, n.memory)
    to_loc, to_scale = linear("loc", n.memory, n.latent), linear("scale", n.memory, n.latent)

    def read(h: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        h = jnp.where(now[1][:, None], nn.relu(now[0] + recall(h)), h)
        return h, h

    def draw(z: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        h = 0.5 * (jnp.tanh(combine(z)) + now[0])
        scale = nn.softplus(to_scale(h))
        z = to_loc(h) + scale * now[1]
        return z, (z, scale)

    heard, noise = dense("listen", notes, n.memory), s.noise(n.steps, n.batch, n.latent)
    _, ahead = lax.scan(read, jnp.zeros((n.batch, n.memory)), (heard, playing), reverse=True)
    _, (z, scale) = lax.scan(draw, first_state(s, "guide_first"), (ahead, noise))
    log_density = (dist.Normal().log_prob(noise) - jnp.log(scale)).sum(-1)
    propose("z", z, weight * (playing * log_density).sum())


class SoftmaxSimplex(type(constraints.simplex)):  # type: ignore[misc]
    """The simplex, reached as in Kiln, so that the two guides are the same family."""


class ZeroSumSoftmax(transforms.ParameterFreeTransform):
    domain, codomain = constraints.real_vector, constraints.simplex
    plane = transforms.ZeroSumTransform(1)

    def __call__(self, x: Array) -> Array:
        return nn.softmax(self.plane(x))

    def _inverse(self, y: Array) -> Array:
        return self.plane.inv(jnp.log(y) - jnp.log(y).mean(-1, keepdims=True))

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return jnp.log(y).sum(-1) + 0.5 * math.log(y.shape[-1])

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.plane.forward_shape(shape)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.plane.inverse_shape(shape)


class Dirichlet(dist.Dirichlet):
    support = SoftmaxSimplex()


dist.biject_to.register(SoftmaxSimplex, lambda _: ZeroSumSoftmax())


def hmm(s: Step) -> None:
    """The forward algorithm on rescaled probabilities, so that a step is one matrix product."""
    n = s.n
    moves = sample("moves", iid(Dirichlet(jnp.ones(n.states)), n.states))
    loc = sample("loc", iid(dist.Normal(0, 5), n.states))
    scale = sample("scale", iid(dist.LogNormal(), n.states))
    log_emissions = dist.Normal(loc, scale).log_prob(s.data["y"].T[..., None])
    peaks = lax.stop_gradient(log_emissions.max(-1, keepdims=True))

    def update(belief: Array, emissions: Array) -> tuple[Array, Array]:
        joint = belief @ moves * emissions
        total = joint.sum(-1, keepdims=True)
        return joint / total, total

    start = jnp.full((n.series, n.states), 1 / n.states)
    _, totals = lax.scan(update, start, jnp.exp(log_emissions - peaks), unroll=8)
    factor("y", (jnp.log(totals) + peaks).sum())


# ---- Classifiers ----


def cnn(s: Step) -> None:
    n = s.n
    weight, images, label = s.minibatch("images", "label")
    h, layout = images.transpose(0, 2, 3, 1), ("NHWC", "HWIO", "NHWC")
    for i, channels in enumerate([n.channels1, n.channels2, n.channels3], 1):
        fan_in = 9 * h.shape[-1]
        kernel = uniform_param(f"conv{i}.kernel", fan_in, 3, 3, h.shape[-1], channels)
        h = lax.conv_general_dilated(h, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=layout)
        h = nn.relu(h + uniform_param(f"conv{i}.bias", fan_in, channels))
    classify(s, h.transpose(0, 3, 1, 2).reshape(n.batch, -1), label, weight)


def transformer(s: Step) -> None:
    n = s.n
    width = n.heads * n.head_width
    weight, words, label = s.minibatch("words", "label")
    table = param("embedding.weight", lambda key: random.normal(key, (n.words, width)))
    h = table[words] + uniform_param("positions", width, n.length, width)
    x = normalize("norm1", h, -1)
    query, key, value = (
        dense(f"attention.{part}", x, width).reshape(n.batch, n.length, n.heads, -1)
        for part in ("query", "key", "value")
    )
    shares = nn.softmax(jnp.einsum("bihd,bjhd->bhij", query / math.sqrt(n.head_width), key))
    attended = jnp.einsum("bhij,bjhd->bihd", shares, value).reshape(h.shape)
    h += dense("attention.output", attended, width)
    wide = nn.gelu(dense("widen", normalize("norm2", h, -1), n.hidden), approximate=False)
    classify(s, (h + dense("narrow", wide, width)).mean(1), label, weight)


@dataclass(frozen=True)
class Peer:
    model: Callable[[Step], None]
    guide: Callable[[Step], None] | None = None  # by default AutoNormal
    constant: Callable[[Step], Any] = lambda _: 0.0  # what it leaves out of the loss


PEERS = {
    "scvi": Peer(scvi, scvi_guide, scvi_constant),
    "cell2loc": Peer(cell2loc, constant=lambda s: log_factorials(s.data["counts"])),
    "bpmf": Peer(bpmf),
    "pyrocov": Peer(pyrocov, constant=pyrocov_constant),
    "svgp": Peer(svgp, svgp_guide),
    "dmm": Peer(dmm, dmm_guide),
    "cnn": Peer(cnn),
    "gp": Peer(gp),
    "hmm": Peer(hmm),
    "transformer": Peer(transformer),
    "irt": Peer(irt),
    "deep_gamma": Peer(deep_gamma, constant=lambda s: log_factorials(s.data["pixels"])),
    "mmm": Peer(mmm),
    "flow": Peer(flow, lambda _: None),
    "crossed": Peer(crossed),
}
