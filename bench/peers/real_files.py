"""Read the files that `real --write` and `real --snapshot` make for a peer."""

from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from safetensors.numpy import load_file

Arrays = dict[str, np.ndarray]


def read(path: Path) -> tuple[SimpleNamespace, dict[str, Arrays]]:
    """The case's sizes, and its arrays by their kind and then their name."""
    kinds: dict[str, Arrays] = defaultdict(dict)
    for key, array in load_file(path).items():
        kind, name = key.split("/", 1)
        kinds[kind][name] = array
    return SimpleNamespace(**{name: int(size) for name, size in kinds["size"].items()}), kinds


def model_of(path: Path) -> str:
    """A file is named for its case, such as scvi:batch=257."""
    return path.name.split(":")[0]
