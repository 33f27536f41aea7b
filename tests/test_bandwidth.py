import numpy as np
import pandas as pd
import pytest
import scipy.stats

from fastmlsp import KernelDensity
from fastmlsp._solvers.bandwidth import RULES
from reference import kde as reference
from tests.helpers import assert_logs_close

every_rule = pytest.mark.parametrize("rule", RULES)


def widths(rule, X, weights=None, **settings):
    return KernelDensity(rule, **settings).fit(X, sample_weight=weights).bandwidth_


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_normal_rules_match_their_formula(rng, rule, d, weighted):
    X = rng.normal(size=(200, d)) @ rng.normal(size=(d, d))
    w = rng.random(200) if weighted else None
    expected = scipy.stats.gaussian_kde(X.T, rule, w).covariance
    actual = KernelDensity(rule).fit(X, sample_weight=w).bandwidth_matrix_
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "column", "rule", "published", "within"),
    [
        ("precip", "dat", "nrd0", 3.8479, 2e-5),
        ("faithful", "eruptions", "nrd0", 0.3348, 2e-4),
    ],
)
def test_published_bandwidths(shared_data, name, column, rule, published, within):
    x = pd.read_csv(shared_data / "real" / f"{name}.csv")[column]
    assert widths(rule, x) == pytest.approx([published], rel=within)


@every_rule
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e-200, 1e200])
def test_k3_units(rng, rule, d, unit):
    X = rng.standard_t(4, size=(300, d))
    np.testing.assert_allclose(widths(rule, X * unit), widths(rule, X) * unit, rtol=1e-6)


@every_rule
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_k4_no_spread(rng, rule, dtype):
    for _ in range(20):
        t = rng.normal(size=100)
        line = np.column_stack([t, rng.normal() * t]) + rng.normal(size=2) * 10 ** rng.uniform(0, 5)
        for X in (line, np.full(100, rng.normal()), [[1.0]]):
            with pytest.raises(ValueError, match=r"needs data with spread.*bandwidth as a number"):
                widths(rule, np.asarray(X, dtype))
    assert_logs_close(
        KernelDensity(0.5, rtol=0).fit(line).logpdf(line), reference.logpdf(line, line, 0.5)
    )


@every_rule
def test_k7_rows_of_no_weight(rng, rule):
    x = rng.normal(size=200) + np.repeat([0, 1000], 100)
    np.testing.assert_allclose(widths(rule, x, np.repeat([1, 0], 100)), widths(rule, x[:100]))


@every_rule
@pytest.mark.parametrize("d", [1, 2])
def test_counts_are_repeated_rows(rng, rule, d):
    X, counts = rng.standard_t(3, size=(150, d)), rng.integers(0, 4, 150)
    np.testing.assert_allclose(widths(rule, X, counts), widths(rule, np.repeat(X, counts, 0)), 1e-6)


@pytest.mark.parametrize("kernel", reference.KERNELS)
def test_rules_give_each_kernel_the_same_variance(rng, kernel):
    X = rng.normal(size=(100, 3))
    H = KernelDensity("scott", kernel).fit(X).bandwidth_matrix_
    drawn = KernelDensity(H, kernel).fit(np.zeros((1, 3))).sample(200_000, random_state=0)
    np.testing.assert_allclose(drawn.std(axis=0), widths("scott", X), rtol=0.01)
