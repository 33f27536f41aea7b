"""A short pass through each family of compiled code, to run as other CPUs."""

import numpy as np

from fastmlsp import KernelDensity
from reference import kde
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
