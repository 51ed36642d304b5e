"""Write chain_values.h: ArviZ's diagnostics of chains that test_chain_diagnostics.c makes alike.

python make_chain_values.py > chain_values.h
"""

import arviz
import numpy as np

# name, chains, length, memory, shift and growth from chain to chain, shape
CASES = [
    ("independent", 4, 1000, 0.0, 0.0, 0.0, "PLAIN"),
    ("antithetic", 4, 1000, -0.6, 0.0, 0.0, "PLAIN"),
    ("slow", 4, 1000, 0.97, 0.0, 0.0, "PLAIN"),
    ("shifted", 4, 500, 0.3, 0.5, 0.0, "PLAIN"),
    ("of unequal spread", 4, 500, 0.3, 0.0, 1.0, "PLAIN"),
    ("of odd length", 3, 333, 0.5, 0.0, 0.0, "PLAIN"),
    ("tied", 4, 401, 0.5, 0.0, 0.0, "WHOLE"),
    ("heavy-tailed", 2, 1024, 0.5, 0.0, 0.0, "INVERSE"),
    ("short", 2, 9, 0.2, 0.0, 0.0, "PLAIN"),
    ("shortest", 2, 4, 0.2, 0.0, 0.0, "PLAIN"),
]


def make(chains, length, memory, shift, growth, shape):
    state, draws = 1, np.empty((chains, length))
    for chain in range(chains):
        x = 0.0
        for i in range(length):
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            x = memory * x + ((state >> 11) / 2**53 - 0.5)
            draws[chain, i] = (1 + growth * chain) * x + shift * chain
    return {"PLAIN": draws, "WHOLE": np.floor(4 * draws), "INVERSE": 1 / draws}[shape]


print(f"/* From ArviZ {arviz.__version__}, by make_chain_values.py. */")
print("static const chain_case chain_cases[] = {")
for name, *settings in CASES:
    draws = make(*settings)
    found = [arviz.rhat(draws), *(arviz.ess(draws, method=part) for part in ("bulk", "tail"))]
    found += [np.asarray(arviz.mcse(draws, method=of)).item() for of in ("mean", "sd")]
    numbers = ", ".join(f"{x:.12g}" for x in found) + ", NAN"  # ArviZ has no nested R-hat
    given = ", ".join(map(str, settings))
    print(f'    {{"{name}", {given}, {{{numbers}}}, {arviz.bfmi(draws)[0]:.12g}}},')
print("};")
