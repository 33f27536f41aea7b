"""Kernel densities and kernel regression."""

from functools import partial

import numpy as np
from scipy import optimize, special, stats
from sklearn import neighbors

import fastmlsp as fm
from bench.case import OURS, REFERENCE
from bench.sweep.job import IN_MEMORY, RANDOM, UNWEIGHTED, Job, fit, from_package
from bench.sweep.jobs.parametric import sampled
from reference import kde, regression

QUERIES = 50
"""For peers that take quadratic time."""
PAIRS = {"most_peer_rows": 10**6, "most_columns": 40, **IN_MEMORY}


def _some(X):
    return np.asarray(X[:QUERIES], float)


def _width(X):
    """The same in any units."""
    return float(np.median(np.abs(_some(X))))


def _by_scipy(X, y, w, make=stats.gaussian_kde):
    return make(np.asarray(X).T, weights=w)


def _few_queries():
    def ours(X, y, w):
        return fm.KernelDensity("scott", weight_kind="importance").fit(X, y, w).logpdf(_some(X))

    def scipys(X, y, w, make=stats.gaussian_kde):
        return _by_scipy(X, y, w, make).logpdf(_some(X).T)

    def drop_in(X, y, w):
        model = _by_scipy(X, y, w, fm.gaussian_kde)
        return model.evaluate(_some(X).T), model.marginal(0)

    def scipys_in_full(X, y, w):
        model = _by_scipy(X, y, w)
        return model.evaluate(_some(X).T), model.marginal(0)

    yield Job("KernelDensity, fit and logpdf", {OURS: ours, "SciPy": scipys}, **PAIRS)
    contenders = {OURS: partial(scipys, make=fm.gaussian_kde), "SciPy": scipys}
    yield Job("gaussian_kde.logpdf", contenders, **PAIRS)
    contenders = {OURS: drop_in, "SciPy": scipys_in_full}
    yield Job("gaussian_kde, evaluate and marginal", contenders, is_checked=False, **PAIRS)
    for kernel in ("gaussian", "epanechnikov"):

        def fixed(X, y, w, kernel=kernel):
            return fm.KernelDensity(2 * _width(X), kernel).fit(X, y, w).logpdf(_some(X))

        def by_tree(X, y, w, kernel=kernel):
            model = neighbors.KernelDensity(bandwidth=2 * _width(X), kernel=kernel, rtol=1e-6)
            return model.fit(X, sample_weight=w).score_samples(_some(X))

        def plainly(X, y, w, kernel=kernel):
            return kde.logpdf(np.asarray(X, float), _some(X), 2 * _width(X), kernel, w, np.float64)

        peer = {REFERENCE: plainly} if kernel == "gaussian" else {"scikit-learn": by_tree}
        name = f"KernelDensity({kernel}), fit and logpdf"
        yield Job(name, {OURS: fixed, **peer}, **PAIRS | {"most_peer_rows": 400_000})


def _fitted():
    def quantile(model, X):
        values, width = model.dataset[0], model.covariance[0, 0] ** 0.5
        ends = values.min() - 9 * width, values.max() + 9 * width

        def excess(x, share):
            return special.ndtr((x - values) / width) @ model.weights - share

        return np.array([optimize.brentq(excess, *ends, share) for share in (0.1, 0.5, 0.9)])

    fitting = {OURS: fit(partial(fm.KernelDensity, "scott")), "SciPy": _by_scipy}
    yield Job("KernelDensity.fit", fitting, most_columns=40)
    draws = {OURS: sampled, "SciPy": lambda m, X: m.resample(len(X), np.random.default_rng(0))}
    yield Job("KernelDensity.sample", draws, fitting, **PAIRS | RANDOM)
    fewer = dict.fromkeys(fitting, lambda m, X: m.marginal([0]))
    yield Job("KernelDensity.marginal", fewer, fitting, **PAIRS)
    tails = {
        OURS: lambda m, X: m.cdf(_some(X)),
        "SciPy": lambda m, X: np.array([m.integrate_box_1d(-np.inf, x) for x in _some(X)[:, 0]]),
    }
    for name, contenders in [
        ("cdf", tails),
        ("quantile", {OURS: lambda m, X: m.quantile([0.1, 0.5, 0.9]), "SciPy": quantile}),
    ]:
        # What a query prepares is part of its time.
        whole = {
            x: lambda X, y, w, x=x, query=query: query(fitting[x](X, y, w), X)
            for x, query in contenders.items()
        }
        yield Job(f"KernelDensity, fit and {name}", whole, columns=1, **PAIRS)


def _at_every_row():
    """No peer does these in less than quadratic time."""

    def by_scipy(X, y, w):
        return _by_scipy(X, y, w).logpdf(np.asarray(X).T)

    def left_out(X, y, w):
        model = _by_scipy(X, y, w)
        own = model.weights / np.sqrt(np.linalg.det(2 * np.pi * model.covariance))
        return np.log((model(model.dataset) - own) / (1 - model.weights))

    ours, options = fit(partial(fm.KernelDensity, "scott")), PAIRS | {"most_peer_rows": 3000}
    for name, method, peer in [
        ("logpdf", lambda m, X: m.logpdf(X), by_scipy),
        ("loo_logpdf", lambda m, X: m.loo_logpdf(), left_out),
        ("threshold", lambda m, X: m.threshold(0.1), lambda *x: np.quantile(left_out(*x), 0.1)),
        ("levels", lambda m, X: m.levels(0.5), lambda *x: np.exp(np.median(by_scipy(*x)))),
    ]:
        contenders = {OURS: lambda X, y, w, method=method: method(ours(X, y, w), X), "SciPy": peer}
        yield Job(f"KernelDensity, fit and {name} at every row", contenders, columns=2, **options)

    def reflected(X, y, w):
        return fm.KernelDensity("scott", bounds=(0, None)).fit(X, y, w).logpdf(X)

    def in_logs(X, y, w):
        return fm.KernelDensity("scott", scale="log").fit(X, y, w).logpdf(X)

    positive = options | {"columns": 1, "values": lambda X: np.abs(X) + 1}
    yield Job("KernelDensity(bounds), fit and logpdf at every row", {OURS: reflected}, **positive)
    yield Job("KernelDensity(log), fit and logpdf at every row", {OURS: in_logs}, **positive)


def _grids():
    def by_fft(kernel, size, X, y, w):
        # KDEpy's bandwidth is the kernel's deviation.
        name, deviation = ("epa", 5**-0.5) if kernel == "epanechnikov" else (kernel, 1)
        model = from_package("KDEpy", "FFTKDE")(name, _width(X) / 4 * deviation)
        return model.fit(np.asfortranarray(X, float), w).evaluate(size)  # Its faster layout.

    def on_a_grid(kernel, size, X, y, w):
        return fm.KernelDensity(_width(X) / 4, kernel).fit(X, None, w).grid(size)

    for kernel, columns, size in [
        ("gaussian", 1, 1024), ("gaussian", 2, 256), ("gaussian", 3, 64),
        ("epanechnikov", 1, 1024), ("epanechnikov", 2, 256),
    ]:  # fmt: skip
        contenders = {
            OURS: partial(on_a_grid, kernel, size),
            "KDEpy": partial(by_fft, kernel, size),
        }
        name = f"KernelDensity({kernel}), fit and {columns}-D grid"
        yield Job(name, contenders, columns=columns, is_checked=False, **IN_MEMORY)


def _bandwidths():
    def by_kdepy(X, y, w):
        rule = from_package("KDEpy.bw_selection", "improved_sheather_jones")
        return rule(np.asarray(X, float), w)

    def by_statsmodels(X, y, w):
        return from_package("statsmodels.nonparametric.bandwidths", "bw_silverman")(X)

    for rule, peers, options in [
        ("auto", {"KDEpy": by_kdepy}, {"columns": 1}),
        ("isj", {"KDEpy": by_kdepy}, {"columns": 1}),
        ("nrd0", {"statsmodels": by_statsmodels}, {"columns": 1, **UNWEIGHTED}),
        ("sj", {}, {"columns": 1}),
        ("cv", {}, {"columns": 1, "most_rows": 400_000}),
    ]:
        ours = {OURS: fit(partial(fm.KernelDensity, rule))}
        yield Job(f"KernelDensity({rule}).fit", ours | peers, **options | IN_MEMORY)
    yield Job("KernelDensity().fit", {OURS: fit(fm.KernelDensity)}, **PAIRS)


def _regression():
    options = PAIRS | {"y": "t", "most_peer_rows": 400_000}
    for degree in (0, 1):

        def smoothed(X, y, w, degree=degree):
            return fm.KernelRegression(2 * _width(X), degree).fit(X, y, w).predict(_some(X))

        def plainly(X, y, w, degree=degree):
            rows, weights = np.asarray(X, float), 1.0 if w is None else w
            return regression.kernel_regression(rows, y, _some(X), 2 * _width(X), degree, weights)

        name = f"KernelRegression({degree}), fit and predict"
        yield Job(name, {OURS: smoothed, REFERENCE: plainly}, **options)
    everywhere = {OURS: lambda X, y, w: fm.KernelRegression().fit(X, y, w).predict(X)}
    yield Job("KernelRegression(), fit and predict at every row", everywhere, columns=1, **options)


def jobs():
    return [
        *_few_queries(),
        *_fitted(),
        *_at_every_row(),
        *_grids(),
        *_bandwidths(),
        *_regression(),
    ]
