"""Gaussian, Bernoulli and Poisson densities."""

from functools import partial

import numpy as np
from scipy import special, stats
from sklearn.covariance import EmpiricalCovariance

import fastmlsp as fm
from bench.case import OURS, REFERENCE
from bench.sweep.job import IN_MEMORY, RANDOM, UNWEIGHTED, Job, call, fit


def as_bits(X):
    return (X > 0).astype(X.dtype)


def as_counts(X):
    return np.abs(np.rint(X)).astype(X.dtype)


def shares(X):
    return np.linspace(0.001, 0.999, len(X))


def sampled(model, X):
    return model.sample(len(X), 0)


def of_one_variable(name, fitting, peer, **options):
    """Jobs for `cdf`, `sf` and `quantile`. `peer` makes a SciPy distribution of its fit."""
    options |= {"columns": 1}
    for method in ("cdf", "sf"):
        theirs = {"SciPy": lambda m, X, method=method: getattr(peer(m), method)(X)}
        yield Job(f"{name}.{method}", {OURS: call(method), **theirs}, fitting, **options)
    quantiles = {
        OURS: lambda m, X: m.quantile(shares(X)),
        "SciPy": lambda m, X: peer(m).ppf(shares(X)),
    }
    yield Job(f"{name}.quantile", quantiles, fitting, **options | IN_MEMORY)


def _gaussian():
    def by_scipy(X, y, w):
        covariance = np.cov(np.asarray(X), rowvar=False, aweights=w, bias=True)
        return stats.multivariate_normal(np.average(X, axis=0, weights=w), covariance)

    def variances(X, y, w):
        centred = np.asarray(X) - np.average(X, axis=0, weights=w)
        return np.average(centred**2, axis=0, weights=w)

    def criteria(model, X):
        return np.array([model.aic(X), model.bic(X)])

    def conditioned(model, X):
        return model.marginal([0]), model.condition([0], [1.0])

    def compared(models, X):
        logs = [model.logpdf(X) for model in models]
        return [(x.mean(), x.std(), (x - logs[0]).std(), np.isinf(x).sum()) for x in logs]

    fitting = {OURS: fit(fm.Gaussian), "SciPy": by_scipy}
    yield Job(
        "Gaussian.fit",
        fitting,
    )
    diagonal = {OURS: fit(partial(fm.Gaussian, "diag")), REFERENCE: variances}
    yield Job("Gaussian(diag).fit", diagonal)
    logs = dict.fromkeys(fitting, call("logpdf"))
    yield Job("Gaussian.logpdf", logs, fitting, most_rows=10**8)
    yield Job("Gaussian.pdf", dict.fromkeys(fitting, call("pdf")), fitting)
    totals = {
        OURS: lambda m, X: (m.score(X), m.score_samples(X[:1])),
        "SciPy": lambda m, X: m.logpdf(X).sum(),
    }
    yield Job("Gaussian.score", totals, fitting, **IN_MEMORY)
    twice = {OURS: criteria, "SciPy": lambda m, X: (m.logpdf(X).sum(), m.logpdf(X).sum())}
    yield Job("Gaussian, aic and bic", twice, fitting, is_checked=False, **IN_MEMORY)
    draws = {OURS: sampled, "SciPy": lambda m, X: m.rvs(len(X), np.random.default_rng(0))}
    yield Job("Gaussian.sample", draws, fitting, **RANDOM)
    yield Job(
        "Gaussian, marginal and condition", {OURS: conditioned}, fitting, columns=2, **IN_MEMORY
    )
    ranking = {OURS: lambda m, X: fm.compare([m, m], X), "SciPy": lambda m, X: compared([m, m], X)}
    yield Job("compare", ranking, fitting, **IN_MEMORY)
    yield from of_one_variable(
        "Gaussian", fitting, lambda m: stats.norm(m.mean[0], m.cov[0, 0] ** 0.5)
    )
    distances = {OURS: call("mahalanobis"), "scikit-learn": lambda m, X: m.mahalanobis(X) ** 0.5}
    fitting = {OURS: fit(fm.Gaussian), "scikit-learn": fit(EmpiricalCovariance)}
    yield Job("Gaussian.mahalanobis", distances, fitting, most_peer_rows=400_000, **UNWEIGHTED)


def _discrete():
    def checked_mean(X, y, w):
        X = np.asarray(X)
        assert (X >= 0).all()
        assert (np.floor(X) == X).all()
        return np.average(X, axis=0, weights=w)

    def bernoulli_logs(model, X):
        return np.asarray(X) @ special.logit(model.p_) + np.log1p(-model.p_).sum()

    def poisson_logs(model, X):
        X, rates = np.asarray(X), model.rate_
        return X @ np.log(rates) - rates.sum() - special.gammaln(X + 1).sum(axis=1)

    def bernoulli_draws(model, X):
        return np.random.default_rng(0).random(X.shape) < model.p_

    def poisson_draws(model, X):
        return np.random.default_rng(0).poisson(model.rate_, X.shape)

    for make, family, values, logs, draws in [
        (fm.Bernoulli, stats.bernoulli, as_bits, bernoulli_logs, bernoulli_draws),
        (fm.Poisson, stats.poisson, as_counts, poisson_logs, poisson_draws),
    ]:
        name, options = make.__name__, {"values": values, "most_peer_rows": 10**6}
        fitting = {OURS: fit(make), "SciPy": lambda *data, f=family: f(checked_mean(*data))}
        yield Job(f"{name}.fit", {OURS: fit(make), REFERENCE: checked_mean}, **options)
        masses = {OURS: call("logpdf"), "SciPy": lambda m, X: m.logpmf(X).sum(axis=1)}
        yield Job(f"{name}.logpdf", masses | {REFERENCE: logs}, fitting, **options)
        scipys = {"SciPy": lambda m, X: m.rvs(X.shape, np.random.default_rng(0))}
        contenders = {OURS: sampled, **scipys, REFERENCE: draws}
        yield Job(f"{name}.sample", contenders, fitting, **options | RANDOM)
    yield from of_one_variable("Poisson", fitting, lambda model: model, **options | IN_MEMORY)


def jobs():
    return [*_gaussian(), *_discrete()]
