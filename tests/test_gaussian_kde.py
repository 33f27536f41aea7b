import pickle

import numpy as np
import pytest
import scipy.stats

from fastmlsp import gaussian_kde
from reference import kde as reference
from tests.helpers import assert_logs_close, run_python


def test_passes_scipys_own_tests(tmp_path):
    output = run_python(
        """
        import os, sys, pytest, scipy.stats, fastmlsp
        os.chdir(sys.argv[1])
        scipy.stats.gaussian_kde = fastmlsp.gaussian_kde
        sys.exit(pytest.main(
            ["-q", "-p", "no:cacheprovider", "--pyargs", "scipy.stats.tests.test_kdeoth"]
        ))
        """,
        tmp_path,
    )
    assert " passed" in output


def test_tails_and_weights_of_zero(rng):
    X, weights = rng.normal(size=(2, 300)), rng.random(300) * (rng.random(300) > 0.2)
    Q = rng.normal(size=(2, 20)) * np.logspace(0, 5, 20)
    kde = gaussian_kde(X, weights=weights)
    assert_logs_close(kde.logpdf(Q), reference.logpdf(X.T, Q.T, kde.covariance, weights=weights))


def test_follows_a_new_bandwidth_and_pickles(rng):
    X = rng.normal(size=(3, 50))
    kde = gaussian_kde(X)
    kde(X)
    kde.set_bandwidth("silverman")
    expected = scipy.stats.gaussian_kde(X, "silverman")(X)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kde))(X), expected, rtol=1e-12)
    np.testing.assert_allclose(kde(X), expected, rtol=1e-12)
    assert type(kde.marginal([0, 2])) is gaussian_kde


def test_points_that_are_not_finite_raise_as_in_scipy(rng):
    for kind in (gaussian_kde, scipy.stats.gaussian_kde):
        with pytest.raises(ValueError, match="infs or NaNs"):
            kind(rng.normal(size=10))([np.nan])
