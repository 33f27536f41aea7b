"""Classifiers and decisions."""

from functools import partial

import numpy as np
from scipy import special, stats
from sklearn import discriminant_analysis, linear_model, naive_bayes

import fastmlsp as fm
from bench.case import OURS, REFERENCE
from bench.sweep.job import IN_MEMORY, UNWEIGHTED, Job, call, estimator, fit, from_package
from bench.sweep.jobs.parametric import as_bits, as_counts

LABELLED = {"y": "y", "most_peer_rows": 10**6}


def _linear_scores(model, X):
    return (np.asarray(X) @ model.coef_.T + model.intercept_).squeeze()


def _discriminants(model, X):
    slopes = np.linalg.solve(model.covariance_, model.means_.T)
    return np.asarray(X) @ slopes + (
        np.log(model.priors_) - (model.means_ * slopes.T).sum(axis=1) / 2
    )


def _linear():
    eigen = partial(discriminant_analysis.LinearDiscriminantAnalysis, solver="eigen")
    methods = {
        "predict": lambda m, X: m.classes_[_discriminants(m, X).argmax(axis=1)],
        "predict_proba": lambda m, X: special.softmax(_discriminants(m, X), axis=1),
        "predict_log_proba": lambda m, X: special.log_softmax(_discriminants(m, X), axis=1),
    }
    lda = (fm.LinearDiscriminantAnalysis, {"scikit-learn": eigen})
    yield from estimator("LDA", *lda, methods, **LABELLED, **UNWEIGHTED)
    # scikit-learn's projection is not centred.
    yield Job(
        "LDA.transform",
        dict.fromkeys([OURS, "scikit-learn"], call("transform")),
        {OURS: fit(fm.LinearDiscriminantAnalysis), "scikit-learn": fit(eigen)},
        is_checked=False,
        **LABELLED | UNWEIGHTED,
    )
    yield from estimator(
        "LeastSquaresClassifier", partial(fm.LeastSquaresClassifier, 1.0),
        {"scikit-learn": linear_model.RidgeClassifier}, {"predict": None}, **LABELLED,
    )  # fmt: skip
    solvers = {
        "lbfgs": partial(linear_model.LogisticRegression, max_iter=1000),
        "intelex": from_package("sklearnex.linear_model", "LogisticRegression", max_iter=1000),
    }
    # At their default tolerance, the peers stop short of the minimum.
    yield from estimator(
        "LogisticRegression", fm.LogisticRegression, solvers,
        {"predict_proba": None, "decision_function": _linear_scores}, is_checked=False, **LABELLED,
    )  # fmt: skip


def _bayes():
    quadratic = partial(discriminant_analysis.QuadraticDiscriminantAnalysis, solver="eigen")
    yield from estimator(
        "BayesClassifier", fm.BayesClassifier, {"scikit-learn": quadratic},
        {"predict": None, "predict_proba": None},  **LABELLED, **UNWEIGHTED,
    )  # fmt: skip
    for name, density, peer, options in [
        ("diagonal", fm.Gaussian("diag"), naive_bayes.GaussianNB, {}),
        ("Bernoulli", fm.Bernoulli(1.0), naive_bayes.BernoulliNB, {"values": as_bits}),
        ("Poisson", fm.Poisson(1.0), naive_bayes.MultinomialNB, {"values": as_counts, "is_checked": False}),
    ]:  # fmt: skip
        yield from estimator(
            f"BayesClassifier({name})", partial(fm.BayesClassifier, density), {"scikit-learn": peer},
            {"predict_proba": None}, **LABELLED | options,
        )  # fmt: skip
    naive = {
        OURS: partial(fm.BayesClassifier, fm.Gaussian("diag")),
        "scikit-learn": naive_bayes.GaussianNB,
    }
    scored = {
        name: lambda X, y, w, make=make: fit(make)(X, y, w).score(X, y, w)
        for name, make in naive.items()
    }
    yield Job("BayesClassifier(diagonal), fit and score", scored, **LABELLED | IN_MEMORY)

    def in_pieces(make, X, y, w):
        model, classes = make(), np.unique(y)
        for start in range(0, len(X), 5000):
            model.partial_fit(X[start : start + 5000], y[start : start + 5000], classes=classes)
        return model.predict(X[:1])

    pieces = {name: partial(in_pieces, make) for name, make in naive.items()}
    yield Job("BayesClassifier(diagonal).partial_fit", pieces, **LABELLED | IN_MEMORY | UNWEIGHTED)


def _free_form():
    def by_scipy(X, y, w):
        X = np.asarray(X)
        classes = [stats.gaussian_kde(X[y == k].T) for k in np.unique(y)]
        return np.column_stack([density.logpdf(X[:50].T) for density in classes])

    def by_kde(X, y, w):
        return fm.BayesClassifier(fm.KernelDensity("scott")).fit(X, y).class_logpdf(X[:50])

    def by_numpy(X, y, w):
        X = np.asarray(X)
        edges = [np.histogram_bin_edges(column, 32) for column in X.T]
        counts = np.array([np.histogramdd(X[y == k], edges)[0] for k in np.unique(y)])
        return counts.argmax(axis=0)[
            *map(np.searchsorted, (x[1:-1] for x in edges), X.T, strict=True)
        ]

    def by_histogram(X, y, w):
        return fm.BayesClassifier(fm.Histogram(32)).fit(X, y).predict(X)

    few = LABELLED | IN_MEMORY | UNWEIGHTED | {"columns": 2}
    yield Job(
        "BayesClassifier(KDE), fit and class_logpdf", {OURS: by_kde, "SciPy": by_scipy}, **few
    )
    contenders = {OURS: by_histogram, REFERENCE: by_numpy}
    yield Job("BayesClassifier(Histogram), fit and predict", contenders, is_checked=False, **few)


def _decisions():
    def least_risk(P, y, w):
        risks = np.asarray(P) @ (1 - np.eye(P.shape[1]))
        return risks.argmin(axis=1), np.minimum(least := risks.min(axis=1), 0.3), least > 0.3

    def reweighted(P, y, w):
        shares = np.asarray(P) * np.linspace(1, 2, P.shape[1])
        return shares / shares.sum(axis=1, keepdims=True)

    def adjusted(P, y, w):
        new = np.linspace(1, 2, P.shape[1])
        return fm.adjust_priors(P, np.full(len(new), 1 / len(new)), new / new.sum())

    plain = {"values": partial(special.softmax, axis=1), **IN_MEMORY, **UNWEIGHTED}
    deciding = {OURS: lambda P, y, w: fm.decide(P, reject_cost=0.3), REFERENCE: least_risk}
    yield Job("decide", deciding, **plain)
    yield Job("adjust_priors", {OURS: adjusted, REFERENCE: reweighted}, **plain)


def jobs():
    return [*_linear(), *_bayes(), *_free_form(), *_decisions()]
