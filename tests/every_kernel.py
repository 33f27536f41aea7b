"""A short pass through each family of compiled code, to run as other CPUs."""

import numpy as np

from fastmlsp import BayesClassifier, KernelDensity, LeastSquares, LogisticRegression, histogram
from fastmlsp._compute.raster import points_of
from reference import kde, moments, regression
from tests.helpers import assert_logs_close


def check():
    rng = np.random.default_rng(0)
    for kernel, d in [("gaussian", 2), ("gaussian", 9), ("exponential", 2), ("cosine", 3)]:
        X = rng.normal(size=(203, d))
        Q = np.vstack([X[:9] + 0.1, X[:2] * 1e4])
        model = KernelDensity("scott", kernel, 0, "direct").fit(X)
        assert_logs_close(model.logpdf(Q), kde.logpdf(X, Q, model.bandwidth_matrix_, kernel))
        variances = model.bandwidth_**2 / X.var(axis=0)
        np.testing.assert_allclose(variances, variances[0], rtol=1e-12)

    for kernel, d in [("gaussian", 2), ("gaussian", 3), ("epanechnikov", 2)]:
        X = rng.normal(size=(900, d))
        axes, density = KernelDensity(0.5, kernel).fit(X).grid(43)
        expected = np.exp(kde.logpdf(X, points_of(axes)[::53], 0.5, kernel))
        np.testing.assert_allclose(density.ravel()[::53], expected, 1e-6)

    for kernel, H, rtol in [
        ("gaussian", [[0.1]], 1e-9),
        ("gaussian", [[0.1, 0.05], [0.05, 0.1]], 1e-6),
        ("biweight", [[0.3]], 1e-6),
    ]:
        X = rng.normal(size=(50_001, len(H)))
        axes, density = KernelDensity(H, kernel, rtol).fit(X).grid()
        some = slice(0, None, density.size // 20)
        expected = np.exp(kde.logpdf(X, points_of(axes)[some], np.array(H), kernel))
        np.testing.assert_allclose(density.ravel()[some], expected, rtol)

    X = rng.standard_t(3, size=(60_000, 2))
    for kernel, rtol in [("gaussian", 1e-6), ("gaussian", 1e-10)]:
        model = KernelDensity(0.3, kernel, rtol).fit(X)
        logs = model.logpdf(X)
        rows = np.argsort(logs)[np.geomspace(1, len(X) - 1, 20).astype(int)]
        assert_logs_close(logs[rows], kde.logpdf(X, X[rows], 0.3, kernel), rtol)
    streamed = KernelDensity(0.3, max_memory=2**19).partial_fit(X)
    assert_logs_close(streamed.logpdf(X[rows]), logs[rows], 2e-6)

    for bins in (37, np.sort(X[:50, 0])):
        np.testing.assert_equal(histogram(np.round(X, 1), bins), np.histogram(np.round(X, 1), bins))

    powers, y = np.linspace(1, 2, 70)[:, None] ** np.arange(1, 10), rng.normal(size=70)
    exact = regression.exact_least_squares(powers.repeat(3, axis=0), y.repeat(3))[1:]
    np.testing.assert_allclose(
        LeastSquares().fit(powers, y, np.full(70, 3)).coef_, exact, rtol=1e-9
    )
    model = LogisticRegression().fit(powers, y > 0)
    gradient = regression.logistic_objective(powers, (y > 0) * 1, model.coef_, model.intercept_)[1]
    assert np.abs(gradient).max() < 1e-6

    for d in (3, 13):
        X, y = rng.normal(size=(501, d)), rng.integers(0, 3, 501)
        actual = BayesClassifier().fit(X, y).predict_proba(X)
        np.testing.assert_allclose(actual, moments.gaussian_posteriors(X, y, X), rtol=1e-10)
