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
        ("precip", "dat", "sj", 3.9318, 0.01),
        ("faithful", "eruptions", "sj", 0.14, 0.01),
        ("galaxies", "dat", "sj", 641.6, 0.01),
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


def test_auto_on_the_marron_wand_densities(shared_data, rng):
    step, size, n, ratios = 2.0**-10, 2**14, 10_000, []
    omega = 2 * np.pi * np.fft.rfftfreq(size, step)
    for _, parts in pd.read_csv(shared_data / "marron_wand.csv").groupby("density"):
        shares, mu, sigma = (
            (parts.w / parts.w.sum()).to_numpy(),
            parts.mu.to_numpy(),
            parts.sigma.to_numpy(),
        )
        truth = np.exp(-1j * np.outer(omega, mu) - np.outer(omega, sigma) ** 2 / 2) @ shares
        chosen = rng.choice(len(shares), n, p=shares)
        x = rng.normal(mu[chosen], sigma[chosen])
        seen = np.fft.rfft(np.bincount(np.rint(x / step).astype(int) % size, minlength=size)) / n
        tried = np.r_[widths("auto", x), np.geomspace(0.003, 0.5, 60)]
        errors = np.square(np.abs(seen * np.exp(-(np.outer(tried, omega) ** 2) / 2) - truth)).sum(
            axis=1
        )
        ratios.append(errors[0] / errors.min())
    assert len(ratios) == 15 and scipy.stats.gmean(ratios) < 1.15


SPOILERS = {
    "k12 rounded": lambda x: np.round(x, 1),
    "an outlier": lambda x: np.r_[x, 1e15],
    "an atom": lambda x: np.r_[x, np.zeros(len(x))],
    "a far twin": lambda x: np.r_[x, -x + 1e7],
    "copies": lambda x: np.repeat(x, 7),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_auto_sees_through(rng, spoiler):
    x = rng.normal(size=100_000)
    assert widths("auto", SPOILERS[spoiler](x)) == pytest.approx([1.06 * 1e5**-0.2], rel=0.1)


def test_auto_on_few_points_and_coarse_values(rng):
    assert all(0.1 < widths("auto", rng.normal(size=10))[0] < 2 for _ in range(30))
    assert widths("auto", rng.poisson(3, 100_000)) >= 0.6


def test_auto_in_two_dimensions_with_outliers_and_clusters(rng):
    X = rng.normal(size=(5000, 2)) @ [[1, 0.9], [0, 0.44]]
    scott = KernelDensity("scott").fit(X).bandwidth_matrix_
    spoiled = np.vstack([X, rng.normal(size=(100, 2)) * 1e3, [[1e13, 1e13]]])
    np.testing.assert_allclose(KernelDensity().fit(spoiled).bandwidth_matrix_, scott, rtol=0.25)
    apart = rng.normal(size=(5000, 2)) + np.outer(rng.integers(0, 2, 5000), [30, 0])
    np.testing.assert_allclose(widths("auto", apart), 0.26, rtol=0.25)


@pytest.mark.parametrize("fill", [1e20, 9.96921e36, -1e200, 1.7e308])
@pytest.mark.parametrize(("rule", "d"), [("auto", 1), ("auto", 2), ("isj", 2), ("sj", 1)])
def test_plug_in_rules_ignore_fill_values(rng, rule, d, fill):
    X = rng.normal(size=(3000, d))
    spoiled = rng.permutation(np.vstack([X, np.full((900, d), fill)]))
    np.testing.assert_allclose(widths(rule, spoiled), widths(rule, X), 1e-6)


def test_auto_does_not_take_a_bound_for_an_edge(rng):
    x = rng.exponential(size=20_000)
    reflected = widths("auto", x, bounds=(0, None))
    assert reflected > 4 * widths("auto", x)
    np.testing.assert_allclose(widths("auto", -x, bounds=(None, 0)), reflected)
    np.testing.assert_allclose(widths("auto", np.r_[x, 1e6], bounds=(0, 1e6)), reflected, rtol=0.01)


def test_cv_maximises_the_likelihood_without_ties(rng):
    x = np.round(rng.normal(size=120), 1)

    def likelihood(h):
        return sum(reference.logpdf(x[x != value], [value], h)[0] for value in x)

    tried = np.geomspace(0.1, 1.5, 60)
    assert widths("cv", x) == pytest.approx([max(tried, key=likelihood)], rel=0.03)


@pytest.mark.parametrize("heavy", [1e3, 1e6])
def test_auto_with_one_dominant_weight(rng, heavy):
    x, weights = rng.lognormal(size=300), np.r_[heavy + 0.5, np.ones(299)]
    assert widths("auto", x, weights) == pytest.approx(widths("scott", x, weights))


def test_huge_weights_are_not_counts(rng):
    x, weights = rng.normal(size=300), rng.random(300)
    np.testing.assert_allclose(widths("sj", x, weights * 1e200), widths("sj", x, weights))
