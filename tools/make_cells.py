#!/usr/bin/env python3
"""Writes examples/data/cells.h5ad: generated counts of three types of cell, in two batches."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

CELLS, GENES = 600, 300


def main() -> None:
    random = np.random.default_rng(1)
    kind, batch = np.arange(CELLS) % 3, random.integers(2, size=CELLS)
    markers = 2.5 * (random.random((3, GENES)) < 0.1)
    logs = random.normal(size=GENES) + markers[kind] + random.normal(0, 0.5, (2, GENES))[batch]
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    means = random.lognormal(5, 0.3, (CELLS, 1)) * shares
    counts = random.poisson(means * random.gamma(4, 1 / 4, means.shape))
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical.from_codes(kind, ["B", "NK", "T"]),
            "batch": pd.Categorical.from_codes(batch, ["first", "second"]),
        },
        index=[f"cell{i}" for i in range(CELLS)],
    )
    var = pd.DataFrame(index=[f"gene{j}" for j in range(GENES)])
    cells = anndata.AnnData(sparse.csr_array(counts.astype(np.float32)), obs, var)
    cells.write_h5ad(Path(__file__).parents[1] / "examples/data/cells.h5ad", compression="gzip")


if __name__ == "__main__":
    main()
