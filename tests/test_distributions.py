"""Distribution functions and draws of many values, which go in blocks and through tables."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import fastmlsp
from fastmlsp import Bernoulli, Gaussian, Histogram, KernelDensity, Poisson
from fastmlsp._compute.extents import plain_quantiles

MANY = 100_003
ODD = [np.nan, -np.inf, np.inf, -1.0, -0.0, 0.5, 1e300]


@pytest.mark.parametrize("rate", [0, 0.02, 7, 3e3, 9e4])
def test_poisson_agrees_with_scipy(rng, rate):
    model = Poisson().fit(rng.poisson(rate, 2000))
    expected, x = stats.poisson(model.rate_[0]), rng.poisson(rate, MANY) + rng.random(MANY) - 0.5
    for values in (x, np.r_[x, ODD]):
        np.testing.assert_allclose(model.cdf(values), expected.cdf(values), 1e-14)
        np.testing.assert_allclose(model.sf(values), expected.sf(values), 1e-14)
    most = np.inf if rate else 0
    q = np.r_[rng.random(3000), 0, np.nan, 1e-300, expected.cdf(np.floor(rate))]
    np.testing.assert_array_equal(model.quantile(q), np.clip(expected.ppf(q), 0, most))
    assert model.quantile(1) == most


def poisson_tail(count, rate, *, upper):
    """The integral of the gamma density on one side of the rate."""
    with mpmath.workdps(40):
        count, rate, side = mpmath.mpf(count), mpmath.mpf(rate), -1 if upper else 1
        step = side * rate / (abs(count - rate) + mpmath.sqrt(rate))
        at_rate = mpmath.exp(count * mpmath.log(rate) - rate - mpmath.loggamma(count + 1))
        fall = mpmath.quad(
            lambda u: mpmath.exp(count * mpmath.log1p(u * step / rate) - u * step), [0, 8, 60]
        )
        return float(at_rate * fall * abs(step))


@pytest.mark.parametrize("rate", [1.001e5, 1e8, 1e11, 1e15])
def test_poisson_tails_hold_at_large_rates(rate):
    model = Poisson().fit([rate])
    for z in (0, 1, 4.6, 9, 35):
        low, high = np.floor(rate + np.array([-z, z]) * rate**0.5)
        assert model.cdf(low) == pytest.approx(poisson_tail(low, rate, upper=False), 1e-12, 0)
        assert model.sf(high) == pytest.approx(poisson_tail(high, rate, upper=True), 1e-12, 0)
    np.testing.assert_array_equal(model.cdf(ODD), [np.nan, 0, 1, 0, 0, 0, 1])
    np.testing.assert_array_equal(model.sf(ODD), [np.nan, 1, 0, 1, 1, 1, 0])


@pytest.mark.parametrize("rate", [1e-9, 0.3, 40, 2e3, 1e6, 1e11, 1e15])
def test_a_poisson_quantile_is_the_least_count_that_reaches_its_share(rng, rate):
    model = Poisson(alpha=rate).fit([0])
    q = np.r_[rng.random(300), np.logspace(-300, -1, 40), 1 - np.logspace(-16, -1, 40)]
    for shares in (q, q[::5]):
        counts = model.quantile(shares)
        assert (model.cdf(counts - 1) < shares).all() and (shares <= model.cdf(counts)).all()


def test_poisson_masses_agree_with_scipy(rng):
    X = rng.poisson([0.5, 9, 200], (MANY, 3)) * 1.0
    model = Poisson().fit(X)
    X[-2:, 0] = np.nan, np.inf
    expected = np.r_[stats.poisson(model.rate_).logpmf(X[:-2]).sum(axis=1), np.nan, -np.inf]
    np.testing.assert_allclose(model.logpdf(X), expected, 1e-12)


def test_a_histogram_inverts_its_cdf_across_empty_bins(rng):
    edges, counts = np.array([0, 1, 1.5, 2, 4, 4.001, 9, 10]), np.array([0, 2, 0, 0, 1, 5, 0])
    model = Histogram(edges).fit(np.repeat(edges[:-1], counts))
    reached, x = np.r_[0, counts.cumsum()] / 8, np.r_[rng.uniform(-1, 11, MANY), edges, ODD]
    for some in (x, x[-50:]):
        np.testing.assert_allclose(model.cdf(some), np.interp(some, edges, reached), 0, 1e-15)
        np.testing.assert_allclose(model.sf(some), 1 - np.interp(some, edges, reached), 0, 1e-15)
    for count in (5, MANY):
        q = np.r_[rng.random(count), 0, 0.25, 0.375, 1, np.nan]
        values = model.quantile(q)
        np.testing.assert_allclose(model.cdf(values), q, 0, 1e-12)
        np.testing.assert_allclose(values[-5:-1], [1, 1.5, 4.001, 9])


def test_few_and_many_quantiles_of_a_kernel_estimate_agree(rng):
    model = KernelDensity(0.3).fit(rng.standard_t(3, 500))
    q = np.r_[1e-200, np.linspace(0.01, 0.99, 30), 1 - 1e-12]
    np.testing.assert_allclose([model.quantile(x) for x in q], model.quantile(q), 1e-10, 1e-12)
    gapped = KernelDensity(0.3, "tophat").fit([0, 10])
    assert gapped.quantile(0.5) == gapped.quantile([0.5] * 9)[0]


@pytest.mark.parametrize(
    "model", [Gaussian(), Histogram(20), KernelDensity(0.2), KernelDensity(0.5, "cosine")], ids=repr
)
def test_many_draws_follow_the_density_on_any_threads(rng, model):
    model.fit(rng.exponential(size=300), None, rng.random(300) ** 4)
    draws = []
    for threads in (1, 3):
        with fastmlsp.config(threads=threads):
            draws.append(model.sample(3 * MANY, 0))
    np.testing.assert_array_equal(*draws)
    assert len(np.unique(draws[0])) == 3 * MANY
    assert stats.kstest(draws[0][:, 0], model.cdf).pvalue > 1e-3
    assert not np.array_equal(model.sample(3 * MANY, rng), model.sample(3 * MANY, rng))


def test_many_discrete_draws_have_the_fitted_means():
    for model in (Bernoulli().fit([[0, 1, 1], [0, 0, 1]]), Poisson().fit([[0, 3, 90], [0, 2, 70]])):
        means, draws = getattr(model, "p_", None), model.sample(MANY, 0)
        assert draws.dtype == np.float64
        np.testing.assert_allclose(
            draws.mean(axis=0), model.rate_ if means is None else means, 0.01
        )


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i4", "u1"])
@pytest.mark.parametrize("count", [1, 2, 7, 1000, 1001, 1002, 1003])
def test_quantiles_are_numpys_to_the_bit(rng, dtype, count):
    values = (rng.random(count) * 200).astype(dtype)
    for shares in ([0.75, 0.25], [0, 1], rng.random(20)):
        np.testing.assert_array_equal(plain_quantiles(values, shares), np.quantile(values, shares))


@pytest.mark.parametrize("rule", ["auto", "fd", "scott", "doane"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_rules_give_numpys_edges_for_many_values(rng, rule, dtype):
    values = (rng.gamma(3, size=(MANY, 3)) * 1000 + 1e6).astype(dtype)[:, 1]
    expected = np.histogram_bin_edges(values, rule)
    np.testing.assert_array_equal(fastmlsp.histogram_bin_edges(values, rule), expected)
