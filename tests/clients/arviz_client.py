"""ArviZ opens posterior.nc, and agrees with summary.csv, loo and compare."""

import os
import subprocess
import tempfile
import unittest

from common import BUILD, give_up, need

az, np, pd = map(need, ("arviz", "numpy", "pandas"))
close = np.testing.assert_allclose
TOWNS = ["007", "=1+1", "Oslo", "Tromsø", "a/b, c"]  # in the order of their codes
temporary = tempfile.TemporaryDirectory()
os.chdir(temporary.name)


def run(line, covariate="x"):
    command = [
        BUILD / "client_towns_program",
        *line.split(),
        "--data",
        "homes.csv",
        "--device",
        "cpu",
    ]
    environment = {**os.environ, "COVARIATE": covariate}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if "There will be no posterior.nc" in ran.stderr:
        give_up(ran.stderr)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


rng = np.random.default_rng(1)
homes = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "noise"]).assign(town=TOWNS * 12)
homes["y"] = np.arange(60) % 5 + homes["x"] + homes["z"] + rng.normal(size=60)
homes.to_csv("homes.csv", index=False)
for covariate in ("x", "z", "noise"):
    run(f"nuts --chains 2 --warmup 200 --draws 300 --out {covariate}", covariate)
    run(f"loo --fit {covariate} --out {covariate}", covariate)
    run(f"loglik --fit {covariate} --out {covariate}-scores", covariate)


def opened(folder):
    return az.from_netcdf(f"{folder}/posterior.nc")


class Client(unittest.TestCase):
    def test_chains(self):
        fit, own = opened("x"), pd.read_csv("x/summary.csv", index_col="name")
        self.assertEqual(fit.posterior["a"].dims, ("chain", "draw", "town"))
        self.assertEqual(list(fit.posterior["town"].values), TOWNS)
        close(fit.posterior["a"].sel(town="Oslo").mean(), own["mean"]["a[Oslo]"])
        columns = ["mean", "sd", "ess_bulk", "r_hat"]
        close(az.summary(fit, round_to="none").loc[own.index, columns], own[columns], rtol=1e-6)
        stan = az.from_cmdstan(posterior=["x/draws-1.csv", "x/draws-2.csv"]).sample_stats
        self.assertEqual(set(fit.sample_stats), set(stan))
        self.assertEqual(fit.sample_stats["diverging"].dtype, bool)
        for name in stan:
            close(fit.sample_stats[name], stan[name], rtol=1e-12)
        self.assertEqual(fit.observed_data["y"].dims, ("home",))
        close(fit.observed_data["y"], homes["y"], rtol=1e-15)

    def test_a_guides_draws(self):
        run("svi --steps 50 --draws 40 --out guide")
        fit = opened("guide")
        self.assertEqual(fit.groups(), ["posterior", "observed_data"])
        close(fit.posterior["slope"][0], pd.read_csv("guide/draws-1.csv")["slope"], rtol=1e-12)

    def test_loo(self):
        scores, own = opened("x-scores"), pd.read_csv("x/loo.csv")
        self.assertTrue(scores.posterior.equals(opened("x").posterior))
        self.assertEqual(scores.log_likelihood["y"].shape, (2, 300, 60))
        close(az.loo(scores, pointwise=True, reff=1).loo_i, own["elpd_loo"], rtol=1e-9)
        close(az.loo(scores).elpd_loo, own["elpd_loo"].sum(), rtol=1e-3)

    def test_predictions(self):
        run("predict --fit x --draws 100 --out predicted")
        self.assertEqual(opened("predicted").posterior_predictive["y"].shape, (2, 50, 60))
        run("predict --draws 30 --out prior")
        prior = opened("prior")
        self.assertEqual(prior.prior_predictive["y"].shape, (1, 30, 60))
        self.assertEqual(prior.prior["a"].sel(town="007").shape, (1, 30))

    def test_awkward_names_and_numbers_of_draws(self):
        subprocess.run([BUILD / "client_shapes"], check=True)
        names = opened("names").posterior
        self.assertEqual(set(names), {"_a_b)_", "_a_b)__", "chain_", "town", "__"})
        self.assertEqual(names["chain_"].dims, ("chain", "draw", "draw_dim"))
        many = opened("labels").posterior["a"]
        self.assertEqual(many.dtype, np.float32)
        close(many.sel(town=["07", "Tromsø 9998"])[0].T, [np.arange(105)] * 2)
        summary = pd.read_csv("labels/summary.csv")  # long enough to be made on another thread
        self.assertEqual(list(summary["name"]), [f"a[{town}]" for town in many["town"].values])
        close(summary[["mean", "q05"]], [[52, 5.2]] * 10000)
        ragged = opened("ragged")
        close(ragged.posterior["all"].squeeze(), np.arange(300))
        close(ragged.posterior["half"][0, :, 1], np.arange(300))
        close(ragged.posterior_thinned["tenth"][0, :, 2], np.arange(60))
        chains = opened("ragged-chains")
        self.assertEqual(list(chains.sample_stats), ["lp"])
        close(chains.posterior["all"].values.ravel(), np.arange(0, 600, 2))
        close(chains.posterior["half"].sel(chain=1, draw=4), [152, 152])
        close(chains.posterior_thinned["tenth"].sel(chain=1, draw=20), [32] * 3)

    def test_compare(self):
        names = ["noise", "x", "z"]
        theirs = az.compare({n: az.loo(opened(f"{n}-scores"), True, reff=1) for n in names})
        header, *rows = map(str.split, run("compare " + " ".join(names)).splitlines())
        own = pd.DataFrame(rows, columns=header).set_index("model").astype(float)
        self.assertEqual(list(own.index), list(theirs.index))
        close(own, theirs[own.columns].astype(float), atol=0.00501)
        close(own["weight"], theirs["weight"], atol=0.001)
        self.assertEqual(sum(own["weight"] > 0.1), 2)


unittest.main(warnings="ignore")
