"""Moments, principal components and least squares."""

from functools import partial

import numpy as np
from scipy import stats
from sklearn import decomposition, linear_model

import fastmlsp as fm
from bench.case import OURS, REFERENCE
from bench.sweep.job import IN_MEMORY, UNWEIGHTED, Job, call, estimator, fit, from_package


def covariance(X, y, w):
    return np.cov(np.asarray(X), rowvar=False, aweights=w)


def _by_intelex(X, y, w):
    if w is not None:
        raise NotImplementedError
    make = from_package(
        "sklearnex.preview.covariance", "EmpiricalCovariance", store_precision=False
    )
    return make().fit(X)


def _moments():
    def read(X, y, w, **settings):
        model = fm.Moments(**settings).fit(X, y, w)
        return model.correlation(), model.second_moment(), model.covariance()

    def by_class(X, y, w):
        X, (_, codes) = np.asarray(X), np.unique(y, return_inverse=True)
        rows = np.split(np.argsort(codes), np.bincount(codes).cumsum()[:-1])
        return [covariance(X[own], y, None if w is None else w[own]) for own in rows]

    def fading(X, y, w):
        return covariance(X, y, np.exp2(np.arange(-len(X), 0) / 1e5) * (1 if w is None else w))

    yield Job(
        "Moments.fit",
        {OURS: read, "NumPy": covariance, "intelex": _by_intelex},
        most_rows=10**8,
    )
    yield Job("Moments.fit by class", {OURS: read, REFERENCE: by_class}, y="y", is_checked=False)
    yield Job("Moments(halflife).fit", {OURS: partial(read, halflife=1e5), REFERENCE: fading})
    yield Job(
        "cov",
        {
            OURS: lambda X, y, w: fm.cov(X, rowvar=False, aweights=w),
            "NumPy": covariance,
            "intelex": _by_intelex,
        },
        most_rows=10**8,
        **IN_MEMORY,
    )
    correlations = {
        name: lambda X, y, w, module=module: module.corrcoef(X, rowvar=False)
        for name, module in [(OURS, fm), ("NumPy", np)]
    }
    yield Job("corrcoef", correlations, **IN_MEMORY, **UNWEIGHTED)


def _components():
    def projected(model, X):
        return (np.asarray(X) - model.mean_) @ model.components_.T

    def restored(model, X):
        return np.asarray(X) @ model.components_ + model.mean_

    def errors(model, X):
        return np.square(np.asarray(X) - model.inverse_transform(model.transform(X))).sum(axis=1)

    def in_pieces(make, X, y, w):
        model = make()
        for start in range(0, len(X), step := max(500, 2 * X.shape[1])):
            model.partial_fit(X[start : start + step])
        return model.explained_variance_

    eigh = partial(decomposition.PCA, svd_solver="covariance_eigh")
    peers = {"scikit-learn": eigh, "intelex": from_package("sklearnex.decomposition", "PCA")}
    yield from estimator(
        "PCA", fm.PCA, peers, {"transform": projected},
        lambda X, y, w: np.linalg.eigh(np.atleast_2d(covariance(X, y, w))),  **UNWEIGHTED,
    )  # fmt: skip
    fitting = {OURS: fit(fm.PCA), "scikit-learn": fit(eigh)}
    contenders = dict.fromkeys(fitting, call("inverse_transform")) | {REFERENCE: restored}
    yield Job("PCA.inverse_transform", contenders, fitting, **IN_MEMORY, **UNWEIGHTED)
    one = {OURS: partial(fm.PCA, 1, whiten=True), "scikit-learn": partial(eigh, 1, whiten=True)}
    yield Job(
        "PCA(1).reconstruction_error",
        {OURS: call("reconstruction_error"), "scikit-learn": errors},
        {name: fit(make) for name, make in one.items()},
        **UNWEIGHTED,
    )
    both = {name: lambda X, y, w, make=make: make().fit_transform(X) for name, make in one.items()}
    yield Job("PCA(1).fit_transform", both, **IN_MEMORY, **UNWEIGHTED)
    streams = {OURS: fm.PCA, "IncrementalPCA": decomposition.IncrementalPCA}
    yield Job(
        "PCA.partial_fit",
        {name: partial(in_pieces, make) for name, make in streams.items()},
        most_peer_rows=400_000,
        **IN_MEMORY,
        **UNWEIGHTED,
    )


def _design(X):
    return np.c_[np.ones(len(X)), X]


def _least_squares():
    def by_lstsq(X, y, w):
        roots = 1.0 if w is None else np.sqrt(w)
        return np.linalg.lstsq((_design(X).T * roots).T, y * roots)

    def by_statsmodels(X, y, w):
        return from_package(
            "statsmodels.api", "WLS", y, _design(X), 1.0 if w is None else w
        )().fit()

    def interval(model, X):
        values = model.predict(Z := _design(X))
        spread = np.sqrt(np.einsum("ij,ij->i", Z @ model.cov_params(), Z) + model.scale)
        return values + np.outer([-1, 1], stats.t.ppf(0.975, model.df_resid) * spread)

    def row_by_row(X, y, w):
        model, X = fm.LeastSquares(), np.asarray(X[:2000])
        for k in range(len(X)):
            model.partial_fit(X[k : k + 1], y[k : k + 1], None if w is None else w[k : k + 1])
        return model

    def by_river(X, y, w):
        model = from_package("river.linear_model", "BayesianLinearRegression")()
        for row, target in zip(np.asarray(X[:2000]).tolist(), y.tolist(), strict=False):
            model.learn_one(dict(enumerate(row)), target)
        return model

    peers = {
        "Ridge": partial(linear_model.Ridge, 1e-9, solver="cholesky"),
        "intelex": from_package("sklearnex.linear_model", "LinearRegression"),
    }
    yield from estimator(
        "LeastSquares", fm.LeastSquares, peers,
        {"predict": lambda m, X: np.asarray(X) @ m.coef_ + m.intercept_}, by_lstsq,
        y="t",  most_rows=10**8, most_peer_rows=10**7,
    )  # fmt: skip
    alphas, slow = np.geomspace(1e-3, 1e3, 13), {"y": "t", "most_peer_rows": 400_000}
    search = {"RidgeCV": partial(linear_model.RidgeCV, alphas)}
    yield from estimator(
        "LeastSquares(alphas)", partial(fm.LeastSquares, alphas), search, {}, **slow
    )
    ours = fit(fm.LeastSquares)
    yield Job(
        "LeastSquares, fit and summary",
        {
            OURS: lambda *data: ours(*data).summary(),
            "statsmodels": lambda *data: by_statsmodels(*data).pvalues,
        },
        **slow,
    )
    equations = {OURS: lambda model, X: model.normal_equations()}
    yield Job("LeastSquares.normal_equations", equations, {OURS: ours}, y="t", **IN_MEMORY)
    yield Job(
        "LeastSquares.predict_interval",
        {OURS: call("predict_interval"), "statsmodels": interval},
        {OURS: ours, "statsmodels": by_statsmodels},
        **slow | IN_MEMORY | UNWEIGHTED,
    )
    scores = {
        name: lambda X, y, w, make=make: fit(make)(X, y, w).score(X, y, w)
        for name, make in {OURS: fm.LeastSquares, **peers}.items()
    }
    yield Job("LeastSquares, fit and score", scores, y="t", **IN_MEMORY)
    yield Job(
        "LeastSquares.partial_fit, 2,000 single rows",
        {OURS: row_by_row, "river": by_river},
        y="t",
        most_columns=40,
        most_rows=10**6,
        **IN_MEMORY,
    )


def jobs():
    return [*_moments(), *_components(), *_least_squares()]
