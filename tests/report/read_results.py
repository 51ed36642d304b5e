"""ArviZ and CmdStanPy read the draws, and safetensors the checkpoint: read_results.py RADON CSV.

Exits with 77, a skip, if a package is missing, unless KILN_TEST_PYTHON chose this interpreter.
"""

import csv
import os
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

try:
    import arviz
    import cmdstanpy
    import numpy as np
    from safetensors import safe_open
except ImportError as missing:
    print(missing)
    sys.exit(1 if os.environ.get("KILN_TEST_PYTHON") else 77)


def run(folder, *arguments):
    program, data = sys.argv[1:]
    command = [program, *arguments, "--data", data, "--device", "cpu", "--out", folder, "--quiet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    ET.parse(folder / "report.html")  # every tag is closed
    with open(folder / "summary.csv", encoding="utf-8") as file:
        summary = list(csv.DictReader(file))
    files = sorted(str(path) for path in folder.glob("draws-*.csv"))
    draws = arviz.from_cmdstan(posterior=files)
    level = cmdstanpy.from_output_files(folder).stan_variable("level")
    np.testing.assert_allclose(level, draws.posterior["level"].values.reshape(-1, 12), rtol=1e-12)
    return draws, summary


def assert_agree(by_site, summary, column, tolerance):
    sites = dict.fromkeys(row["name"].split("[")[0] for row in summary)
    found = np.concatenate([by_site[site].values.ravel() for site in sites])
    np.testing.assert_allclose(found, [float(row[column]) for row in summary], rtol=tolerance)


with tempfile.TemporaryDirectory() as temporary:
    fit = Path(temporary, "fit")
    draws, summary = run(fit, "svi", "--steps", "300", "--draws", "200", "--seed", "4")
    assert draws.posterior["level"].shape == (1, 200, 12)
    assert_agree(draws.posterior.mean(("chain", "draw")), summary, "mean", 1e-9)

    with safe_open(fit / "fit.safetensors", "np") as checkpoint:
        assert (checkpoint.metadata()["step"], checkpoint.metadata()["seed"]) == ("300", "4")
        arrays = {name: checkpoint.get_tensor(name) for name in checkpoint.keys()}  # noqa: SIM118
    losses = np.loadtxt(fit / "loss.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_array_equal(arrays["losses"], losses)
    assert arrays["levels/county"].tobytes().startswith(b"Alder\0Birch\0")

    draws, summary = run(Path(temporary, "chains"), "nuts", "--warmup", "300", "--draws", "300")
    assert draws.posterior["level"].shape == (4, 300, 12)
    assert draws.sample_stats["diverging"].shape == (4, 300)
    assert_agree(draws.posterior.mean(("chain", "draw")), summary, "mean", 1e-9)
    assert_agree(arviz.rhat(draws), summary, "r_hat", 1e-6)
    assert_agree(arviz.ess(draws), summary, "ess_bulk", 1e-6)
print(f"ArviZ {arviz.__version__}, CmdStanPy and safetensors read the results")
