"""PyPI's bridgestan loads stan_model.c, and gets what pencil and paper give."""

import tempfile
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BUILD, need

bridgestan, np = need("bridgestan"), need("numpy")
Y = np.array([[0.5, -1, 2], [3, 0.25, -2]])
X = np.array([0.3, 1, 2, 3, 4, 5, 6, -0.4, 0.7])  # log sigma, w by columns, the shares
W_NAMES = [f"a_w.{row}.{column}" for column in (1, 2, 3) for row in (1, 2)]
close = np.testing.assert_allclose


def load(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # as of a version that the client does not expect
        return bridgestan.StanModel(BUILD / "client_stan_model.so", data, warn=False)


model = load({"y": Y, "counts": [2.0, 1.0, 1.0]})


def by_hand(x):
    """The log density without the Jacobian, and its gradient for log sigma and w."""
    sigma, w, y = np.exp(x[0]), x[1:7], Y.ravel("F")
    squares = np.sum((y - w) ** 2) / sigma**2
    density = np.log(2) - 2 * sigma - (w @ w + squares) / 2 - 6 * np.log(2 * np.pi * sigma)
    density += np.log(6 * model.param_constrain(x)[7])
    return density, np.r_[squares - 6 - 2 * sigma, (y - w) / sigma**2 - w]


class Client(unittest.TestCase):
    def test_names_are_in_stans_order(self):
        shares = ["shares.1", "shares.2", "shares.3"]
        self.assertEqual(model.name(), "mixture")
        self.assertEqual(model.param_unc_names(), ["sigma", *W_NAMES, *shares[:2]])
        self.assertEqual(model.param_names(), ["sigma", *W_NAMES, *shares])
        self.assertEqual(model.param_names(include_tp=True)[10:], ["variance"])
        self.assertEqual(model.param_names(include_gq=True)[10:], ["coin", "prize"])
        self.assertEqual(model.param_num(include_tp=True, include_gq=True), 13)

    def test_density_and_gradient(self):
        density, gradient = by_hand(X)
        plain, plain_gradient = model.log_density_gradient(X, jacobian=False)
        close(np.r_[plain, plain_gradient[:7]], np.r_[density, gradient], rtol=1e-12)
        free = [0, 7, 8]  # each moves the constrained value in the same place
        moved = [model.param_constrain(X + 1e-7 * np.eye(9)[i]) for i in free]
        slopes = (np.array(moved) - model.param_constrain(X))[:, free] / 1e-7
        adjusted, adjusted_gradient = model.log_density_gradient(X, propto=False)
        close(adjusted, density + np.linalg.slogdet(slopes)[1], atol=1e-6)
        close(adjusted_gradient[:7], gradient + np.eye(7)[0], rtol=1e-12)
        self.assertEqual(model.log_density(X), adjusted)

    def test_hessian(self):
        sigma, off = np.exp(X[0]), Y.ravel("F") - X[1:7]
        expected = np.diag(np.r_[-2 * sigma - 2 * off @ off / sigma**2, [-1 - sigma**-2] * 6])
        expected[0, 1:] = expected[1:, 0] = -2 * off / sigma**2
        _, gradient, hessian = model.log_density_hessian(X)
        close(hessian[:7, :7], expected, rtol=1e-8, atol=1e-8)
        close(gradient, model.log_density_gradient(X)[1])
        v = 1e6 * np.arange(9.0)[::-1].copy()
        close(model.log_density_hessian_vector_product(X, v)[1], hessian @ v, rtol=1e-7, atol=1e-2)

    def test_values_go_there_and_back(self):
        values = model.param_constrain(X, include_tp=True)
        close(values[[*range(7), 10]], [np.exp(0.3), *X[1:7], np.exp(0.6)])
        close(model.param_unconstrain(values[:10].copy()), X)
        named = {"sigma": values[0], "a.w": X[1:7].reshape(3, 2).T, "shares": values[7:10]}
        close(model.param_unconstrain_json(named), X)

    def test_generated_quantities_follow_the_rng(self):
        def toss(rng):
            return [model.param_constrain(X, include_gq=True, rng=rng)[10:] for _ in range(400)]

        coin, prize = np.array(toss(model.new_rng(1))).T
        close(prize, 10 * coin)
        close(coin.mean(), 0.25, atol=4 * np.sqrt(0.25 * 0.75 / 400))
        close(np.array(toss(model.new_rng(1)))[:, 0], coin)

    def test_a_start_keeps_what_is_given(self):
        start = model.param_initialize(model.new_rng(2), {"sigma": 3.0}, init_radius=0.5)
        close(start[0], np.log(3))
        self.assertTrue(
            len(set(start)) == 9 and -0.5 <= start[1:].min() < 0 < start[1:].max() < 0.5
        )

    def test_threads_share_a_model(self):
        self.assertIn("STAN_THREADS=true", model.model_info())
        points = np.random.default_rng(3).normal(size=(2000, 9))
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(model.log_density, points))
        self.assertEqual(found, [model.log_density(point) for point in points])

    def test_data_may_be_any_file(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.txt")
            path.write_text(f'{{"y": {Y.tolist()}, "counts": [2, 1, 1]}}', encoding="utf-8")
            self.assertEqual(load(path).log_density(X), model.log_density(X))

    def test_errors_name_their_cause(self):
        with self.assertRaisesRegex(RuntimeError, "has no array 'counts'"):
            load({"y": Y})
        with self.assertRaisesRegex(RuntimeError, "not valid JSON"):
            load('{"y": [')
        with self.assertRaisesRegex(RuntimeError, "sigma"):
            model.param_unconstrain(-model.param_constrain(X))
        with self.assertRaisesRegex(RuntimeError, "no start was found"):
            model.param_initialize(model.new_rng(1), {"sigma": 1e-200})


unittest.main()
