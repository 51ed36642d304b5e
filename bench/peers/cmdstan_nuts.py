"""Time CmdStan's NUTS on the posteriors that have a program in stan/.

Each chain is a process. The time of starting those, measured by runs of one draw, is taken off.
A program is built in --programs if it is not there yet, by `make` in the folder CMDSTAN.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import sampling

SOURCES = Path(__file__).resolve().parent / "stan"


def build(name: str, programs: Path) -> Path:
    program = programs.resolve() / name
    if not program.exists():
        programs.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCES / f"{name}.stan", programs)
        make = ["make", "-C", os.environ["CMDSTAN"], "STANCFLAGS=--O1", str(program)]
        subprocess.run(make, check=True, stdout=sys.stderr)
    return program


def run_chains(command: list[str], out: Path, threads: int) -> float:
    def run(chain: int) -> None:
        own = [f"id={chain + 1}", "output", f"file={out}/{chain}.csv", "refresh=0"]
        subprocess.run(command + own, check=True, capture_output=True)

    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(sampling.CHAINS)))
    return time.perf_counter() - began


def read_chain(path: Path, sites: set[str]) -> np.ndarray:
    header, *rows = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    wanted = [column.split(".")[0] in sites for column in header.split(",")]
    return np.loadtxt(rows, delimiter=",")[:, wanted]


def measure(name: str, program: Path, threads: int, seed: int, dense: bool) -> None:
    common = ["data", f"file={sampling.folder(name) / 'data.json'}", "random", f"seed={seed}"]
    idle = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0"]
    real = ["sample", f"num_warmup={sampling.WARMUP}", f"num_samples={sampling.DRAWS}"]
    real += ["algorithm=hmc", "metric=dense_e" if dense else "metric=diag_e"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        overhead = min(run_chains([str(program), *idle, *common], out, threads) for _ in range(3))
        seconds = run_chains([str(program), *real, *common], out, threads) - overhead
        sites = sampling.reported_sites(name)
        draws = [read_chain(out / f"{chain}.csv", sites) for chain in range(sampling.CHAINS)]
    sampling.report("cmdstan", name, seconds, np.stack(draws))


if __name__ == "__main__":
    parser = sampling.parser(__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="where they are kept")
    given = parser.parse_args()
    for posterior in given.posteriors:
        if (SOURCES / f"{posterior}.stan").exists():
            built = build(posterior, given.programs)
            measure(posterior, built, given.threads, given.seed, given.dense)
