"""Writes the reference tables of log densities, their derivatives and their tails. Needs mpmath.

python3 tools/make_density_tables.py tests/distributions/tables

Each table has ordinary rows and hard ones, whose inputs are exact in float32. The formulas are the
textbook's, at 60 digits, and the derivatives are central differences.
"""

import math
import random
import struct
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp

mp.dps = 60
ROWS = 12  # of each regime
Formula = Callable[..., Any]
Row = tuple[float, ...]
Tails = tuple[Any, Any]  # P(X <= x) and P(X > x)


def sigmoid(t: Any) -> Any:
    return 1 / (1 + mp.exp(-t))


def log_beta(a: Any, b: Any) -> Any:
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_choose(n: Any, k: Any) -> Any:
    return -mp.log(n + 1) - log_beta(k + 1, n - k + 1)


def log_gamma_density(a: Any, rate: Any, x: Any) -> Any:
    return a * mp.log(rate) + (a - 1) * mp.log(x) - rate * x - mp.loggamma(a)


def log_poisson(rate: Any, x: Any) -> Any:
    return x * mp.log(rate) - rate - mp.loggamma(x + 1)


def log_binomial(n: Any, logits: Any, x: Any) -> Any:
    return log_choose(n, x) + x * logits - n * mp.log1p(mp.exp(logits))


def log_negative_binomial(c: Any, logits: Any, x: Any) -> Any:
    return -log_beta(c, x + 1) - mp.log(c + x) + x * logits - (c + x) * mp.log1p(mp.exp(logits))


def logit(p: Any) -> Any:
    return mp.log(p / (1 - p))


def normal_mass(low: Any, high: Any) -> Any:
    return mp.ncdf(-low) - mp.ncdf(-high) if low > 0 else mp.ncdf(high) - mp.ncdf(low)


def tails_by_quadrature(log_density: Formula, mode: Any, at: Any) -> Tails:
    """Integrates a log-concave density away from its mode, where mpmath's series are too slow."""
    side, top = (1 if at > mode else -1), log_density(at)
    ends = [mp.zero, mp.mpf(1e-13)]
    while log_density(at + side * ends[-1]) > top - 50:
        ends.append(2 * ends[-1])
    ends = ends[:1] + ends[-9:]
    with mp.workdps(32):
        area = mp.quad(
            lambda s: mp.exp(log_density(at + side * s) - top),
            ends,
            method="gauss-legendre",
            maxdegree=4,
        )
    tail = area * mp.exp(top)
    return (1 - tail, tail) if side > 0 else (tail, 1 - tail)


def gamma_tails(a: Any, x: Any) -> Tails:
    if a < 100:
        return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, regularized=True)
    norm = mp.loggamma(a)
    return tails_by_quadrature(lambda t: a * t - mp.exp(t) - norm, mp.log(a), mp.log(x))


def beta_tails(a: Any, b: Any, t: Any) -> Tails:
    if max(a, b) < 100:
        lower = mp.betainc(a, b, 0, sigmoid(t), regularized=True)
        return lower, mp.betainc(b, a, 0, sigmoid(-t), regularized=True)
    norm = log_beta(a, b)
    return tails_by_quadrature(
        lambda s: a * s - (a + b) * mp.log1p(mp.exp(s)) - norm, mp.log(a / b), t
    )


def symmetric(z: Any, tail: Any) -> Tails:
    return (tail, 1 - tail) if z < 0 else (1 - tail, tail)


def of_hazard(hazard: Any) -> Tails:
    return -mp.expm1(-hazard), mp.exp(-hazard)


def binomial_tails(n: Any, logits: Any, x: Any) -> Tails:
    return (mp.one, mp.zero) if x == n else beta_tails(n - x, x + 1, -logits)


def truncated_tails(loc: Any, scale: Any, *points: Any) -> Tails:
    low, high, z = ((x - loc) / scale for x in points)
    whole = normal_mass(low, high)
    return normal_mass(low, z) / whole, normal_mass(z, high) / whole


# ---- Rows. Each function gives one ordinary row, and then one hard row of every kind. ----

uniform, gauss = random.uniform, random.gauss


def power(low: float, high: float) -> float:
    return math.pow(10, uniform(low, high))


def usual() -> float:
    return power(-0.6, 0.8)


def near(mean: float, variance: float) -> float:
    return max(0, round(gauss(mean, math.sqrt(variance))))


def located() -> Iterator[Row]:
    loc, scale = uniform(-5, 5), usual()
    yield loc, scale, loc + scale * gauss(0, 1.5)
    yield loc, scale, loc + scale * uniform(-60, 90)
    yield loc, scale, power(5, 15)
    for size in power(-28, -15), power(15, 28):
        yield 0, size, size * gauss(0, 1.5)
    yield 1e6 * loc, scale, 1e6 * loc + 2 * scale
    yield loc, scale, loc


def heavy() -> Iterator[Row]:
    yield from located()
    yield gauss(0, 1), usual(), -power(20, 30)


def scaled() -> Iterator[Row]:
    for loc, scale, x in located():
        yield scale, abs(x - loc) or power(-30, -20)


def positive() -> Iterator[Row]:
    yield usual(), usual(), usual()
    yield power(-7, -3), usual(), power(-20, 0)
    yield usual(), usual(), power(-28, -10)
    yield usual(), usual(), power(3, 6)
    for a in power(2, 5), power(6, 7):
        rate = usual()
        yield a, rate, gauss(a, math.sqrt(a)) / rate
    yield power(4, 6), usual(), usual()


def unit() -> Iterator[Row]:
    yield usual(), usual(), uniform(0.02, 0.98)
    yield power(-7, -3), power(-7, -3), uniform(0.02, 0.98)
    yield usual(), usual(), power(-25, -10)
    yield usual(), power(-6, 0), 1 - power(-7, -4)
    b = power(4, 7)
    yield usual(), b, usual() / b


def peaked_unit() -> Iterator[Row]:
    yield from unit()
    a, b = power(4, 6.5), power(4, 6.5)
    yield a, b, gauss(a, math.sqrt(a * b / (a + b))) / (a + b)
    yield a, b, uniform(0.02, 0.98)


def student_rows() -> Iterator[Row]:
    for row in heavy():
        yield 2 * usual(), *row
    for df in power(-6, -3), power(3, 6), power(8, 12):
        yield df, *next(located())


def log_normal_rows() -> Iterator[Row]:
    yield gauss(0, 1), usual(), usual()
    yield gauss(0, 1), usual(), power(-30, 30)
    yield 60, 2, math.exp(gauss(60, 2))
    yield 0, 1e-5, 1 + gauss(0, 1e-5)
    yield gauss(0, 1), power(3, 6), usual()


def uniform_rows() -> Iterator[Row]:
    low = uniform(-5, 5)
    for a, b in (low, low + usual()), (low, low + 1e-5), (0, power(-25, -15)), (-2.5e38, 3e38):
        yield a, b, uniform(a, b)


def weibull_rows() -> Iterator[Row]:
    scale = usual()
    for size in scale, power(-28, -15), power(15, 28):
        yield size, usual(), size * uniform(0.2, 1.5)
    yield scale, power(-6, -3), power(-20, 0)
    yield scale, usual(), power(-28, -15)
    k = power(3, 5)
    yield scale, k, scale * (1 + gauss(0, 1) / k)


def pareto_rows() -> Iterator[Row]:
    scale, alpha = usual(), power(3, 6)
    yield scale, usual(), scale * (1 + usual())
    yield scale, alpha, scale * (1 + (1 + usual()) / alpha)
    yield scale, power(-6, -3), power(5, 20)
    yield power(-25, -15), usual(), power(20, 28)


def angle_rows() -> Iterator[Row]:
    loc, large = uniform(-2, 2), power(2, 7)
    yield loc, 4 * usual(), uniform(-3.1, 3.1)
    yield loc, power(-25, -5), uniform(-3.1, 3.1)
    yield loc, large, gauss(loc, large**-0.5)
    yield loc, large, uniform(-3.1, 3.1)
    yield 100 * loc, usual(), uniform(-3.1, 3.1)


def truncated_rows() -> Iterator[Row]:
    loc, scale, a, far = uniform(-5, 5), usual(), gauss(-0.5, 1), power(1, 2.2)
    kinds = [(a, a + 0.3 + usual()), (far, far + 1), (-far - 0.1, -far), (a, a + power(-4, -1))]
    for low, high in [*kinds, (far, math.inf), (-math.inf, a), (-1e3, 1e3)]:
        anchor = min(max(0, low), high)
        reach = 2 / max(1, abs(anchor))
        z = uniform(max(low, anchor - reach), min(high, anchor + reach))
        yield loc, scale, *(loc + scale * point for point in (low, high, z))


def logits_rows() -> Iterator[Row]:
    for size in 2, 15, 80, power(3, 5):
        yield size * uniform(-1.1, 1.1), random.randrange(2)


def probs_rows() -> Iterator[Row]:
    for p in uniform(0.02, 0.98), power(-28, -5), 1 - power(-7, -4):
        yield p, random.randrange(2)


def binomial_rows() -> Iterator[Row]:
    few, many = random.randrange(1, 120), round(power(6.5, 7.1))
    for n, t in (few, gauss(0, 1)), (many, gauss(0, 1)), (many, -14.5), (many, 14.5):
        p = 1 / (1 + math.exp(-t))
        yield n, t, min(n, near(n * p, n * p * (1 - p)))
    yield few, uniform(-70, -30), random.randrange(few)
    yield many, gauss(0, 1), few
    yield few, 12, few


def poisson_rows() -> Iterator[Row]:
    for rate in power(-0.5, 2), power(2, 5), power(6.5, 7.1):
        yield rate, near(rate, rate)
    yield power(-25, -10), random.randrange(4)
    yield usual(), round(power(2, 7))
    yield power(4, 6), random.randrange(4)


def dispersed_rows() -> Iterator[Row]:
    m, large = 4 * usual(), power(6.5, 7)
    kinds = [(m, usual()), (m, power(5, 11)), (large, power(4, 7)), (large, 2 + usual())]
    for mean, c in [*kinds, (power(2, 4), power(2, 4))]:
        yield mean, c, near(mean, mean + mean**2 / c)
    yield m, power(-7, -3), random.choice((0, 9, 400))
    yield power(-28, -15), usual(), random.randrange(3)
    yield power(27, 33), usual(), random.randrange(300)
    yield m, usual(), round(large)


def beta_binomial_rows() -> Iterator[Row]:
    few, many, a, b = random.randrange(1, 60), round(power(6, 7)), power(4, 6), power(4, 6)
    yield usual(), usual(), few, random.randint(0, few)
    yield power(-7, -3), power(-7, -3), few, random.choice((0, few // 2, few))
    yield a, b, few, random.randint(0, few)
    yield usual(), usual(), many, random.choice((0, random.randrange(many)))
    yield a, b, many, round(many * a / (a + b))


def integer_rows() -> Iterator[Row]:
    low = random.randint(-9, 9)
    for width in random.randrange(1, 20), 0, round(power(5, 7)):
        yield low, low + width, random.randint(low, low + width)


def mapped(rows: Callable[[], Iterator[Row]], change: Formula) -> Callable[[], Iterator[Row]]:
    return lambda: (change(*row) for row in rows())


@dataclass
class Family:
    name: str
    inputs: str  # the names; those that end in # are whole numbers, and have no derivative
    rows: Callable[[], Iterator[Row]]
    log_prob: Formula
    tails: Formula | None = None


def standard(name: str, rows: Any, log_prob: Formula, tails: Formula) -> Family:
    return Family(
        name,
        "loc scale x",
        rows,
        lambda m, s, x: log_prob((x - m) / s) - mp.log(s),
        lambda m, s, x: tails((x - m) / s),
    )


def log_normal(z: Any) -> Any:
    return -(z**2 + mp.log(2 * mp.pi)) / 2


def log_cauchy(z: Any) -> Any:
    return -mp.log(mp.pi * (1 + z**2))


def student_tails(df: Any, z: Any) -> Tails:
    return symmetric(z, beta_tails(df / 2, mp.mpf(0.5), mp.log(df / z**2))[0] / 2 if z else 0.5)


# fmt: off
FAMILIES = [
    standard("Normal", located, log_normal, lambda z: (mp.ncdf(z), mp.ncdf(-z))),
    standard("Cauchy", heavy, log_cauchy, lambda z: symmetric(z, mp.atan2(1, abs(z)) / mp.pi)),
    standard("Laplace", located, lambda z: -abs(z) - mp.log(2),
             lambda z: symmetric(z, mp.exp(-abs(z)) / 2)),
    standard("Logistic", located, lambda z: mp.log(sigmoid(z) * sigmoid(-z)),
             lambda z: (sigmoid(z), sigmoid(-z))),
    standard("Gumbel", located, lambda z: -z - mp.exp(-z), lambda z: of_hazard(mp.exp(-z))[::-1]),
    Family("LogNormal", "loc scale x", log_normal_rows,
           lambda m, s, x: log_normal((mp.log(x) - m) / s) - mp.log(s * x),
           lambda m, s, x: (mp.ncdf(mp.log(x), m, s), mp.ncdf(-mp.log(x), -m, s))),
    Family("HalfNormal", "scale x", scaled, lambda s, x: log_normal(x / s) - mp.log(s / 2),
           lambda s, x: (mp.erf(x / s / mp.sqrt(2)), 2 * mp.ncdf(-x / s))),
    Family("HalfCauchy", "scale x", scaled, lambda s, x: log_cauchy(x / s) - mp.log(s / 2),
           lambda s, x: (2 * mp.atan2(x, s) / mp.pi, 2 * mp.atan2(s, x) / mp.pi)),
    Family("StudentT", "df loc scale x", student_rows,
           lambda v, m, s, x: -(v + 1) / 2 * mp.log1p(((x - m) / s) ** 2 / v)
           - mp.log(s * mp.sqrt(v)) - log_beta(v / 2, 0.5),
           lambda v, m, s, x: student_tails(v, (x - m) / s)),
    Family("Uniform", "low high x", uniform_rows, lambda a, b, _: -mp.log(b - a),
           lambda a, b, x: ((x - a) / (b - a), (b - x) / (b - a))),
    Family("Exponential", "rate x", mapped(scaled, lambda s, x: (1 / s, x)),
           lambda r, x: mp.log(r) - r * x, lambda r, x: of_hazard(r * x)),
    Family("Gamma", "concentration rate x", positive, log_gamma_density,
           lambda a, r, x: gamma_tails(a, r * x)),
    Family("InverseGamma", "concentration rate x", mapped(positive, lambda a, r, x: (a, r, 1 / x)),
           lambda a, r, x: log_gamma_density(a, r, 1 / x) - 2 * mp.log(x),
           lambda a, r, x: gamma_tails(a, r / x)[::-1]),
    Family("Chi2", "df x", mapped(positive, lambda a, r, x: (2 * a, 2 * r * x)),
           lambda v, x: log_gamma_density(v / 2, 0.5, x), lambda v, x: gamma_tails(v / 2, x / 2)),
    Family("Beta", "concentration1 concentration0 x", peaked_unit,
           lambda a, b, x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
           lambda a, b, x: beta_tails(a, b, logit(x))),
    Family("Weibull", "scale concentration x", weibull_rows,
           lambda s, k, x: mp.log(k / s) + (k - 1) * mp.log(x / s) - (x / s) ** k,
           lambda s, k, x: of_hazard((x / s) ** k)),
    Family("Pareto", "scale alpha x", pareto_rows,
           lambda m, a, x: mp.log(a / x) - a * mp.log(x / m),
           lambda m, a, x: of_hazard(a * mp.log(x / m))),
    Family("Kumaraswamy", "concentration1 concentration0 x", unit,
           lambda a, b, x: mp.log(a * b) + (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-(x**a)),
           lambda a, b, x: of_hazard(-b * mp.log1p(-(x**a)))),
    Family("VonMises", "loc concentration x", angle_rows,
           lambda m, k, x: k * mp.cos(x - m) - mp.log(2 * mp.pi * mp.besseli(0, k))),
    Family("TruncatedNormal", "loc scale low high x", truncated_rows,
           lambda m, s, a, b, x: log_normal((x - m) / s)
           - mp.log(s * normal_mass((a - m) / s, (b - m) / s)), truncated_tails),
    Family("Bernoulli_probs", "probs x#", probs_rows, lambda p, x: mp.log(p if x else 1 - p),
           lambda p, x: (1, 0) if x else (1 - p, p)),
    Family("Bernoulli_logits", "logits x#", logits_rows,
           lambda t, x: -mp.log1p(mp.exp(-t if x else t)),
           lambda t, x: (1, 0) if x else (sigmoid(-t), sigmoid(t))),
    Family("Binomial_probs", "total_count# probs x#",
           mapped(binomial_rows, lambda n, t, x: (n, float(sigmoid(t)), x)),
           lambda n, p, x: log_binomial(n, logit(p), x),
           lambda n, p, x: binomial_tails(n, logit(p), x)),
    Family("Binomial_logits", "total_count# logits x#", binomial_rows, log_binomial,
           binomial_tails),
    Family("Poisson", "rate x#", poisson_rows, log_poisson,
           lambda r, x: gamma_tails(x + 1, r)[::-1]),
    Family("Poisson_log", "log_rate x#", mapped(poisson_rows, lambda r, x: (math.log(r), x)),
           lambda t, x: log_poisson(mp.exp(t), x),
           lambda t, x: gamma_tails(x + 1, mp.exp(t))[::-1]),
    Family("Geometric", "probs x#",
           mapped(probs_rows, lambda p, x: (p, round(min(1e7, (x + usual()) / p)))),
           lambda p, x: mp.log(p) + x * mp.log1p(-p),
           lambda p, x: of_hazard(-(x + 1) * mp.log1p(-p))),
    Family("NegativeBinomial", "total_count logits x#",
           mapped(dispersed_rows, lambda m, c, x: (c, math.log(m / c), x)), log_negative_binomial,
           lambda c, t, x: beta_tails(c, x + 1, -t)),
    Family("NegativeBinomial2", "mean concentration x#", dispersed_rows,
           lambda m, c, x: log_negative_binomial(c, mp.log(m / c), x),
           lambda m, c, x: beta_tails(c, x + 1, mp.log(c / m))),
    Family("NegativeBinomial2_log", "log_mean concentration x#",
           mapped(dispersed_rows, lambda m, c, x: (math.log(m), c, x)),
           lambda t, c, x: log_negative_binomial(c, t - mp.log(c), x)),
    Family("BetaBinomial", "concentration1 concentration0 total_count# x#", beta_binomial_rows,
           lambda a, b, n, x: log_choose(n, x) + log_beta(a + x, b + n - x) - log_beta(a, b)),
    Family("ZeroInflatedPoisson", "gate rate x#",
           mapped(poisson_rows, lambda r, x: (uniform(0, 1), r, x * (uniform(0, 1) < 0.7))),
           lambda g, r, x: mp.log(g * (x == 0) + (1 - g) * mp.exp(log_poisson(r, x))),
           lambda g, r, x: (g + (1 - g) * gamma_tails(x + 1, r)[1],
                            (1 - g) * gamma_tails(x + 1, r)[0])),
    Family("DiscreteUniform", "low# high# x#", integer_rows, lambda a, b, _: -mp.log(b - a + 1),
           lambda a, b, x: ((x - a + 1) / (b - a + 1), (b - x) / (b - a + 1))),
]
# fmt: on


def derivative(log_prob: Formula, row: list[Any], i: int) -> Any:
    """NaN at an infinite input, and at a kink."""
    if mp.isinf(row[i]):
        return mp.nan
    with mp.workdps(130):
        step = (abs(row[i]) or min(abs(x) for x in row if x)) * mp.mpf(10) ** -45
        left, middle, right = (
            log_prob(*row[:i], row[i] + side * step, *row[i + 1 :]) for side in (-1, 0, 1)
        )
        slope, bend = (right - left) / (2 * step), (right - 2 * middle + left) / step
        return slope if abs(bend) <= 1e-9 * max(1, abs(slope)) else mp.nan


def line(family: Family, given: Row, regime: str) -> str:
    row = [mp.mpf(struct.unpack("f", struct.pack("f", x))[0]) for x in given]
    results = [family.log_prob(*row)]
    for i, name in enumerate(family.inputs.split()):
        if not name.endswith("#"):
            results.append(derivative(family.log_prob, row, i))
    if family.tails:
        results += [mp.log(tail) for tail in family.tails(*row)]
    return ",".join([*(repr(float(x)) for x in row + results), regime])


def table(family: Family) -> str:
    random.seed(family.name)
    names = family.inputs.split()
    header = [name.rstrip("#") for name in names] + ["log_prob"]
    header += [f"d_{name}" for name in names if not name.endswith("#")]
    header += ["log_cdf", "log_survival", "regime"] if family.tails else ["regime"]
    batches = [list(family.rows()) for _ in range(ROWS)]
    hard = [row for batch in batches for row in batch[1:]][:ROWS]
    lines = [line(family, batch[0], "ordinary") for batch in batches]
    return "\n".join([",".join(header), *lines, *(line(family, row, "hard") for row in hard), ""])


if __name__ == "__main__":
    for each in FAMILIES:
        (Path(sys.argv[1]) / f"{each.name}.csv").write_text(table(each))
