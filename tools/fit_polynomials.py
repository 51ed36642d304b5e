"""Writes the polynomials of the kernels' maths. Needs mpmath.

python3 tools/fit_polynomials.py | clang-format > tensor/kernels/polynomials.h
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

mp.dps = 100
Function = Callable[[Any], Any]


@dataclass
class Fit:
    """A polynomial p for which max |p(x) - target(x)| * weight(x) is close to the least."""

    name: str
    use: str
    low: float
    high: float
    target: Function
    weight: Function
    degrees: dict[int, int]  # by the bits of the real


def rounded(value: Any, bits: int) -> float:
    if bits == 64:
        return float(value)
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


def minimax(rows: list[list[Any]], values: list[Any]) -> list[Any]:
    """Lawson's method: least squares, with weights that grow where the error is large."""
    emphasis = [mp.one] * len(rows)
    columns = list(zip(*rows, strict=True))
    solution: list[Any] = []
    for _ in range(10):
        scaled = [[e * c for e, c in zip(emphasis, column, strict=True)] for column in columns]
        normal = mp.matrix([[mp.fdot(s, c) for c in columns] for s in scaled])
        solution = list(mp.lu_solve(normal, [mp.fdot(s, values) for s in scaled]))
        errors = [abs(mp.fdot(row, solution) - v) for row, v in zip(rows, values, strict=True)]
        worst = max(errors)
        emphasis = [e * error / worst for e, error in zip(emphasis, errors, strict=True)]
    return solution


def solve(fit: Fit, bits: int) -> tuple[list[float], float]:
    """Rounds one coefficient at a time, and fits the rest again to make up for it."""
    degree, count = fit.degrees[bits], 60
    middle, half = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    points = [middle + half * mp.cospi((i + 0.5) / count) for i in range(count)]
    rows = [[fit.weight(x) * x**k for k in range(degree + 1)] for x in points]
    rest = [fit.weight(x) * fit.target(x) for x in points]
    coefficients = []
    for k in range(degree + 1):
        value = rounded(minimax([row[k:] for row in rows], rest)[0], bits)
        coefficients.append(value)
        rest = [r - value * row[k] for r, row in zip(rest, rows, strict=True)]
    return coefficients, float(max(abs(r) for r in rest))


def horner(name: str, coefficients: list[float], bits: int) -> str:
    literals = [f"{c:.9e}f" if bits == 32 else repr(c) for c in coefficients]
    body = " + (x) * (".join(literals[:-1]) + f" + (x) * {literals[-1]}"
    return f"#define K_{name}_F{bits}(x) ({body}{')' * (len(literals) - 1)}"


def stirling_rest(z: Any) -> Any:
    return mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2


def log_tail(x: Any) -> Any:
    return (mp.log1p(x) - x) / x**2


def atanh_tail(square: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(square) / 2) / mp.sqrt(square) - 1) / square


def sine_ratio(square: Any) -> Any:
    return mp.sinpi(mp.sqrt(square)) / mp.sqrt(square)


def odd_tail(function: Function) -> Function:
    return lambda square: (function(mp.sqrt(square)) / mp.sqrt(square) - 1) / square


def scaled_erfc(q: Any) -> Any:
    z = 3 * (1 + q) / (1 - q)
    return (1 + 2 * z) * mp.exp(z * z) * mp.erfc(z)


# fmt: off
FITS = [
    Fit("EXP", "expm1(x) = x + x^2 p(x)", -0.35, 0.35,
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x), {32: 4, 64: 10}),
    Fit("LOG", "log1p(x) = x + x^2 p(x)", -0.25, 0.5,
        log_tail, lambda x: x**2 / mp.log1p(x), {32: 7}),
    Fit("LOG_UNIT", "log1p(x) = x + x^2 p(x)", 0, 1,
        log_tail, lambda x: x**2 / mp.log1p(x), {32: 7}),
    Fit("ATANH", "2 atanh(s / 2) = s + s x p(x), where x = s^2", 0, 0.16,
        atanh_tail, lambda x: x, {64: 6}),
    Fit("ATANH_WIDE", "2 atanh(s / 2) = s + s x p(x), where x = s^2", 0, 0.445,
        atanh_tail, lambda x: x, {32: 3, 64: 9}),
    Fit("SIN_PI", "sin(pi a) = a p(x), where x = a^2", 0, 0.25,
        sine_ratio, lambda x: 1 / sine_ratio(x), {32: 4, 64: 8}),
    Fit("LGAMMA_UNIT", "lgamma(1 + x) = x (x - 1) p(x)", 0, 1,
        lambda x: mp.loggamma(1 + x) / (x * (x - 1)), lambda x: x * (1 - x), {32: 6}),
    Fit("DIGAMMA_UNIT", "digamma(1 + x) = p(x)", 0, 1,
        lambda x: mp.digamma(1 + x), lambda x: x, {32: 8}),
    Fit("LGAMMA", "lgamma(z) = (z - 1/2) (log z - 1) + p(x), where x = 1 / z", 0, 1,
        lambda x: stirling_rest(1 / x) + (mp.log(2 * mp.pi) - 1) / 2, lambda x: 1, {32: 6}),
    Fit("DIGAMMA", "digamma(z) = log z + x p(x), where x = 1 / z", 0, 1,
        lambda x: (mp.digamma(1 / x) + mp.log(x)) / x, lambda x: x, {32: 6}),
    Fit("LGAMMA", "lgamma(z) = (z - 1/2) log z - z + log(2 pi) / 2 + p(x) / z, where x = 1 / z^2",
        0, 0.25, lambda x: stirling_rest(x**-0.5) * x**-0.5, mp.sqrt, {64: 12}),
    Fit("DIGAMMA", "digamma(z) = log z - 1 / (2 z) + x p(x), where x = 1 / z^2", 0, 0.25,
        lambda x: (mp.digamma(x**-0.5) + mp.log(x) / 2 + x**0.5 / 2) / x, lambda x: x, {64: 13}),
    Fit("TRIGAMMA", "z trigamma(z) = 1 + 1 / (2 z) + x p(x), where x = 1 / z^2", 0, 1 / 64,
        lambda x: (mp.psi(1, x**-0.5) * x**-0.5 - 1 - x**0.5 / 2) / x, lambda x: x, {64: 6}),
    Fit("SIN", "sin(a) = a + a x p(x), where x = a^2", 0, 2.5,
        odd_tail(mp.sin), lambda x: x, {32: 4, 64: 7}),
    Fit("ATAN", "atan(a) = a + a x p(x), where x = a^2", 0, 0.172,
        odd_tail(mp.atan), lambda x: x, {32: 3, 64: 10}),
    Fit("ERF", "erf(a) = a p(x), where x = a^2", 0, 1,
        lambda x: mp.erf(mp.sqrt(x)) / mp.sqrt(x), lambda x: 1, {32: 6, 64: 11}),
    Fit("ERFCX", "(1 + 2 z) exp(z^2) erfc(z) = p(x), where x = (z - 3) / (z + 3)", -1, 1,
        scaled_erfc, lambda x: 1, {32: 10, 64: 23}),
]
# fmt: on


def slope_terms(degrees: list[int]) -> list[list[float]]:
    """Taylor coefficients of g_1, g_2, ... in the expansion that gamma_slope.h derives."""
    first = [mp.bernoulli(n) / mp.factorial(n) for n in range(40)]  # t / expm1(t)
    term, terms = first, []
    for degree in degrees:
        # The constant of g' cancels against d_k, which leaves a multiple of t.
        over_t = [n * term[n] for n in range(2, len(term))]
        term = [mp.fdot(over_t[: n + 1], first[n::-1]) for n in range(len(over_t))]
        terms.append([float(c) for c in term[: degree + 1]])
    return terms


def main() -> None:
    print("/* Polynomials for scalars and vectors alike. Written by tools/fit_polynomials.py. */")
    print("#ifndef KILN_KERNELS_POLYNOMIALS_H\n#define KILN_KERNELS_POLYNOMIALS_H")
    for fit in FITS:
        for bits in fit.degrees:
            coefficients, error = solve(fit, bits)
            print(f"\n/* {fit.use}; x in [{fit.low:g}, {fit.high:g}], error {error:.1e}. */")
            print(horner(fit.name, coefficients, bits))
    print("\n/* The terms g_1 to g_5 of gamma_slope.h, for x in [-1, 1]. */")
    for k, term in enumerate(slope_terms([15, 14, 13, 11, 9]), 1):
        print(horner(f"SLOPE_{k}", term, 64))
    print("\n#endif")


if __name__ == "__main__":
    main()
