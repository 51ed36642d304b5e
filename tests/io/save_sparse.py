"""Writes sparse/ beside this file, as SciPy, anndata and Cell Ranger write; for test_sparse_files.

Every matrix but the symmetric ones is counts(), which the test computes again.
"""

import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse

FOLDER = Path(__file__).parent / "sparse"
ROWS, COLUMNS = 12, 8


def counts():
    i, j = np.indices((ROWS, COLUMNS))
    return np.where(((i * 5 + j * 3) % 4 == 0) & (i != 2), 1 + (i * j) % 5 + 300 * (i == 7), 0)


def untidy():
    """Rows whose indices fall, with each value split in two."""
    m = sparse.csr_array(counts()[:, ::-1].astype(np.float32))
    halves = np.repeat(m.data / 2, 2), np.repeat(COLUMNS - 1 - m.indices, 2), 2 * m.indptr
    return sparse.csr_array(halves, shape=m.shape)


def save_scipy():
    m = sparse.csr_array(counts())
    for name in "csr csc coo dia".split():
        sparse.save_npz(FOLDER / f"{name}.npz", m.asformat(name), compressed=name != "csc")
    sparse.save_npz(FOLDER / "bsr.npz", m.tobsr((3, 2)))
    sparse.save_npz(FOLDER / "untidy.npz", untidy())
    twice = np.array([0, 0]), np.array([1, 1])
    sparse.save_npz(FOLDER / "truths.npz", sparse.coo_array(([True, True], twice), shape=(1, 2)))
    sparse.save_npz(FOLDER / "wraps.npz", sparse.coo_array((np.uint8([200, 100]), twice)))
    np.savez(FOLDER / "arrays.npz", X=counts(), label=["a", "b"] * 6)
    np.savez(FOLDER / "lacking.npz", format="csr", shape=m.shape, data=m.data, indices=m.indices)
    io.mmwrite(FOLDER / "coordinates.mtx", m)
    io.mmwrite(FOLDER / "array.mtx", counts().astype(float))


def save_anndata():
    obs = pd.DataFrame(
        {
            "batch": pd.Categorical(["b", "a", "ü"] * 4),
            "dose": pd.Categorical([10, 5, None] * 4),
            "age": pd.array([1, None, 3] * 4, dtype="Int64"),
            "kept": [True, False] * 6,
            "X": np.arange(ROWS, dtype=np.uint32),
        },
        index=[f"cell{i}" for i in range(ROWS)],
    )
    var = pd.DataFrame({"length": np.arange(COLUMNS) / 2}, index=list("ABCDEFGH"))
    layers = {"counts": sparse.csc_array(counts()), "dense": counts().astype(np.float32)}
    cells = anndata.AnnData(untidy(), obs, var, layers=layers)
    cells.raw = anndata.AnnData(sparse.csr_array(counts()), var=var)
    cells.write_h5ad(FOLDER / "cells.h5ad")


def put_matrix(group, **changes):
    m = sparse.csr_array(counts().astype(np.int32))
    for name, values in {
        "data": m.data,
        "indices": m.indices,
        "indptr": m.indptr,
        **changes,
    }.items():
        if values is not None:
            group[name] = values
    return m


def save_10x(name="10x.h5", genes="ABCDEFGH"):
    with h5py.File(FOLDER / name, "w") as file:
        group = file.create_group("matrix")
        put_matrix(group, shape=[COLUMNS, ROWS])
        group["barcodes"] = np.array([f"AC{i}-1" for i in range(ROWS)], dtype="S")
        group["features/name"] = np.array(list(genes), dtype="S")


def save_old_anndata():
    """As anndata 0.6 did, with frames as arrays of records."""
    with h5py.File(FOLDER / "old.h5ad", "w") as file:
        group = file.create_group("raw.X")
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=put_matrix(group).shape)
        rows = [(f"cell{i}", i % 2, (i, 0.5)) for i in range(ROWS)]
        file["obs"] = np.array(rows, dtype=[("index", "S6"), ("kind", "i1"), ("at", ">f4", 2)])
        file["uns/kind_categories"] = np.array(["T", "B"], dtype="S")


def save_damaged():
    """One file, each of whose layers has something else wrong with it."""
    m = sparse.csr_array(counts())
    faults = {
        "far": {"indices": m.indices + 1},
        "falling": {"indptr": np.where(np.arange(ROWS + 1) == 4, 0, m.indptr)},
        "lacking": {"indptr": None},
        "short": {"data": m.data[1:]},
        "taller": {},
        "packed": {"data": None},
        "whole": {},
    }
    with h5py.File(FOLDER / "damaged.h5ad", "w") as file:
        file["obs/group/codes"] = np.arange(ROWS) % 3
        file["obs/group/categories"] = ["a", "b"]
        for name, changes in faults.items():
            group = file.create_group(f"layers/{name}")
            group.attrs["encoding-type"] = "csr_matrix"
            group.attrs["shape"] = ROWS + (name == "taller"), COLUMNS
            put_matrix(group, **changes)
        file.create_dataset("layers/packed/data", data=m.data, compression="lzf")


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir()
save_scipy()
save_anndata()
save_old_anndata()
save_10x()
save_10x("renamed.h5", "ABCDEFGZ")
save_10x("swapped.h5", "ABDCEFGH")
save_damaged()
