"""Prints arviz_values.h: what ArviZ makes of the numbers that test_pareto.c also generates."""

import arviz as az
import numpy as np


def uniform(count, stream):
    """A low-discrepancy sequence, which C and NumPy compute alike."""
    return ((np.arange(count) + 1) * (np.sqrt(5) - 1) / 2 + stream * np.sqrt(2)) % 1


def logistic(count, stream):
    u = uniform(count, stream)
    return np.log(u / (1 - u))


def row(values):
    return ", ".join(repr(float(value)) for value in values)


print(f"/* From ArviZ {az.__version__}, by make_arviz_values.py. */")
print("/* Draws, the scale of the logistic log ratios, and their Pareto k. */")
print("static const double arviz_tails[][3] = {")
for count, scale in [(25, 0.5), (100, 0.1), (1000, 0.3), (4000, 0.8), (4000, 2.5), (4000, 300)]:
    _, k = az.psislw(scale * logistic(count, 0))
    print(f"    {{{row([count, scale, k])}}},")
print("};")

y = np.array([0.1, -0.7, 1.2, 0.4, -2.5, 6.0])
mean, sd = 0.3 * logistic(1000, 1), np.exp(0.1 * logistic(1000, 2))
log_lik = -0.5 * ((y - mean[:, None]) / sd[:, None]) ** 2 - np.log(sd[:, None] * np.sqrt(2 * np.pi))
data = az.from_dict(posterior={"mean": mean[None]}, log_likelihood={"y": log_lik[None]})
loo = az.loo(data, pointwise=True, reff=1.0)
print("/* LOO of y ~ Normal(mean, sd), at 1,000 draws of those two. */")
print(f"static const double arviz_y[] = {{{row(y)}}};")
print(f"static const double arviz_elpd[] = {{{row(loo.loo_i.values)}}};")
print(f"static const double arviz_k[] = {{{row(loo.pareto_k.values)}}};")
print("static const struct { double elpd_loo, se, p_loo; } arviz_total =")
print(f"    {{{row([loo.elpd_loo, loo.se, loo.p_loo])}}};")
