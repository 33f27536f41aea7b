import mpmath
import numpy as np
import pytest
from scipy import stats

from fastmlsp import Bernoulli, Gaussian, Histogram, KernelDensity, Poisson, compare
from reference import moments as reference


@pytest.mark.parametrize(("form", "parameters"), [("full", 65), ("diag", 20), ("spherical", 11)])
def test_gaussian(rng, form, parameters):
    X = rng.normal(size=(200, 10)) @ rng.normal(size=(10, 10))
    model, full = Gaussian(form).fit(X), np.cov(X.T, ddof=0)
    expected = {
        "full": full,
        "diag": np.diag(full.diagonal()),
        "spherical": np.eye(10) * full.trace() / 10,
    }[form]
    np.testing.assert_allclose(model.covariance_, expected, atol=1e-12)
    logs = reference.gaussian_logpdf(X * 100, X.mean(axis=0), expected)
    np.testing.assert_allclose(model.logpdf(X * 100), logs, rtol=1e-9)
    assert np.mean(model.mahalanobis(X) ** 2) == pytest.approx(10)
    assert model.aic(X) == pytest.approx(2 * parameters - 2 * model.score(X))
    assert model.bic(X) == pytest.approx(np.log(200) * parameters - 2 * model.score(X))
    np.testing.assert_allclose(np.cov(model.sample(100_000, 0).T), expected, atol=0.3)
    np.testing.assert_array_equal(model.logpdf([[np.nan] * 10, [np.inf] * 10]), [np.nan, -np.inf])
    chain = model.marginal([7, 2]).logpdf(X[:1, [7, 2]])
    chain += model.condition([7, 2], X[0, [7, 2]]).logpdf(np.delete(X[:1], [7, 2], axis=1))
    np.testing.assert_allclose(chain, model.logpdf(X[:1]))


def test_the_conditional_mean_is_the_regression(rng):
    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    coefficients = np.linalg.lstsq(np.column_stack([X[:, :2], np.ones(50)]), X[:, 2])[0]
    assert Gaussian().fit(X).condition([0, 1], [3, -1]).mean_ == pytest.approx(
        [coefficients @ [3, -1, 1]]
    )


def test_singular_data_names_the_columns_and_the_remedy(rng):
    X = rng.normal(size=(50, 4))
    X[:, 3] = X[:, 0] / 3 - X[:, 1]
    with pytest.raises(ValueError, match=r"columns 0, 1, 3 .*shrinkage"):
        Gaussian().fit(X)
    assert np.isfinite(Gaussian(shrinkage=0.01).fit(X).score(X))


def test_bernoulli():
    X = np.array([[1, 0, 1], [0, 0, 1], [1, 0, 1], [1, 0, 1]])
    model = Bernoulli().fit(X)
    np.testing.assert_allclose(
        model.pdf([[1, 0, 1], [0, 0, 1], [1, 1, 1], [1, 0, 0], [np.nan, 0, 1]]),
        [0.75, 0.25, 0, 0, np.nan],
    )
    np.testing.assert_allclose(Bernoulli(1).fit(X).p_, [4 / 6, 1 / 6, 5 / 6])
    np.testing.assert_allclose(model.sample(20_000, 0).mean(axis=0), model.p_, atol=0.01)
    for call in (model.fit, model.logpdf):
        with pytest.raises(ValueError, match=r"0 or 1, but X has 0\.5 in column 1"):
            call([[0, 0.5, 1]])


def test_poisson(rng):
    X = rng.poisson([0, 3, 200], (100, 3))
    model = Poisson().fit(X)
    Q = np.vstack([X, [[1, 3, 200]]])
    np.testing.assert_allclose(model.logpdf(Q), stats.poisson.logpmf(Q, X.mean(axis=0)).sum(axis=1))
    assert Poisson(2).fit(X).rate_[0] == pytest.approx(0.02)
    for bad in (-1, 2.5):
        with pytest.raises(ValueError, match=f"X has {bad}"):
            model.fit([bad])


def test_distribution_functions(rng):
    gaussian, poisson = Gaussian().fit([1, 3]), Poisson().fit([1, 3])
    assert gaussian.sf(32) == pytest.approx(stats.norm.sf(30), rel=1e-12)
    assert gaussian.cdf(gaussian.quantile(0.01)) == pytest.approx(0.01)
    assert poisson.cdf(1) == pytest.approx(3 * np.exp(-2)) and poisson.quantile(0.5) == 2


def test_compare(rng):
    train, test = rng.normal(size=(2, 2000)) + rng.choice([-3, 3], (2, 2000))
    models = {"box": Histogram(10, (-4, 4)), "normal": Gaussian(), "kde": KernelDensity()}
    best, second, last = compare({name: model.fit(train) for name, model in models.items()}, test)
    assert [best.name, second.name, last.name] == ["kde", "normal", "box"]
    assert best.stderr == pytest.approx(stats.sem(best.model.logpdf(test)))
    assert last.n_zero == (abs(test) > 4).sum() and last.log_likelihood == -np.inf
    with pytest.raises(ValueError, match="masses"):
        compare([models["kde"], Poisson().fit([1])], [1])


@pytest.mark.parametrize("rate", [600.0, 1e9, 1e15])
def test_poisson_keeps_its_digits_at_large_rates(rate):
    x = np.round([0, 501, rate / 3, rate, rate + 3 * rate**0.5, 9 * rate])
    with mpmath.workdps(50):
        exact = [
            float(k * mpmath.log(rate) - rate - mpmath.loggamma(mpmath.mpf(k) + 1))
            for k in x.tolist()
        ]
    np.testing.assert_allclose(Poisson().fit([rate]).logpdf(x), exact, rtol=1e-13)
