"""The histogram functions and `Histogram`."""

from functools import partial

import numpy as np
from scipy import stats

import fastmlsp as fm
from bench.case import OURS
from bench.sweep.job import IN_MEMORY, RANDOM, UNWEIGHTED, Job, call, fit, from_package
from bench.sweep.jobs.parametric import of_one_variable, sampled


def _columns_and_ranges(X):
    columns = list(np.asarray(X).T)
    return columns, [(float(x.min()), float(x.max()) + 1e-9) for x in columns]


def _by_fast_histogram(bins, X, y, w):
    columns, ranges = _columns_and_ranges(X)
    if len(columns) == 1:
        return from_package("fast_histogram", "histogram1d", columns[0], bins, ranges[0], w)()
    if len(columns) == 2:
        return from_package("fast_histogram", "histogram2d", *columns, bins, ranges, w)()
    return from_package("fast_histogram", "histogramdd", np.asarray(X), bins, ranges, w)()


def _by_boost(bins, X, y, w):
    import boost_histogram as bh

    columns, ranges = _columns_and_ranges(X)
    histogram = bh.Histogram(*(bh.axis.Regular(bins, *ends) for ends in ranges))
    threads = fm.get_config()["threads"] if len(X) > 10**5 else None
    return histogram.fill(*columns, weight=w, threads=threads).values()


def _peers(bins):
    return {"fast-histogram": partial(_by_fast_histogram, bins), "boost": partial(_by_boost, bins)}


def _functions():
    def function(name, use, peers, **options):
        own = {OURS: partial(use, getattr(fm, name)), "NumPy": partial(use, getattr(np, name))}
        return Job(name + options.pop("suffix", ""), own | peers, **options | IN_MEMORY)

    def first(X):
        return np.asarray(X)[:, 0]

    yield function(
        "histogram", lambda f, X, y, w: f(first(X), 77, weights=w)[0], _peers(77),
        columns=1, most_rows=10**8,
    )  # fmt: skip
    yield function(
        "histogram2d",
        lambda f, X, y, w: f(*np.asarray(X).T, 50, weights=w)[0],
        _peers(50),
        columns=2,
    )
    yield function(
        "histogramdd", lambda f, X, y, w: f(np.asarray(X), 11, weights=w)[0], _peers(11), columns=3
    )
    for rule in ("scott", "auto"):
        yield function(
            "histogram_bin_edges", lambda f, X, y, w, rule=rule: f(first(X), rule), {},
            suffix=f"({rule})", **UNWEIGHTED,
        )  # fmt: skip


def _estimator():
    def by_scipy(X, y, w):
        counted = np.histogram(np.asarray(X)[:, 0], 64, weights=w)
        return stats.rv_histogram(counted, density=False)

    def on_numpys_edges(X, y, w):
        return fm.Histogram(np.histogram_bin_edges(X, 64)).fit(X, y, w)

    def plottable(X, y, w):
        model = fm.Histogram(50).fit(X, y, w)
        return model.values(), model.variances(), model.counts()

    contenders = {OURS: fit(partial(fm.Histogram, 64)), "SciPy": by_scipy} | _peers(64)
    yield Job(
        "Histogram.fit",
        contenders,
        columns=1,
        most_rows=10**8,
    )
    yield Job("Histogram.fit, 2-D", {OURS: plottable} | _peers(50), columns=2, is_checked=False)
    fitting = {OURS: on_numpys_edges, "SciPy": by_scipy}
    yield Job("Histogram.pdf", dict.fromkeys(fitting, call("pdf")), fitting, columns=1)
    draws = {
        OURS: sampled,
        "SciPy": lambda m, X: m.rvs(size=len(X), random_state=np.random.default_rng(0)),
    }
    yield Job("Histogram.sample", draws, fitting, columns=1, **RANDOM)
    yield from of_one_variable("Histogram", fitting, lambda model: model)


def jobs():
    return [*_functions(), *_estimator()]
