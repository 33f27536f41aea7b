"""What holds for every estimator in `tests.estimators`."""

import itertools
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmlsp
from tests.estimators import CONTINUOUS_DATA, EXEMPT, INAPPLICABLE_CHECKS, SUBJECTS


def rows_of(array, index):
    return None if array is None else array[index]


@pytest.fixture(params=SUBJECTS)
def case(request, rng):
    if reason := EXEMPT.get((request.param, request.function.__name__.split("_")[1])):
        pytest.skip(reason)
    subject = SUBJECTS[request.param]
    # Multiples of 1/64 survive float32 and an offset of 1e9 unchanged.
    X, Q = (np.round(subject.data(rng, n) * 64) / 64 for n in (400, 30))
    y = subject.target(X, rng)

    def fit(index=slice(None), X=X, weights=None, **settings):
        return subject.new(**settings).fit(X[index], rows_of(y, index), rows_of(weights, index))

    def assert_same(model, expected, Q=Q, tolerance=subject.tolerance):
        if not isinstance(expected, np.ndarray):
            expected = subject.read(expected, Q)
        np.testing.assert_allclose(subject.read(model, Q), expected, tolerance, tolerance)

    return SimpleNamespace(subject=subject, X=X, y=y, Q=Q, fit=fit, assert_same=assert_same)


def splits(rng, n):
    """Pieces of `range(n)`, some empty and some of one row."""
    cuts = np.sort(np.r_[0, 0, 1, 2, rng.integers(2, n, 8), n - 1, n, n])
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


@pytest.mark.parametrize("weighted", [False, True])
def test_chunking_does_not_matter(case, rng, weighted):
    weights = np.r_[np.ones(200), rng.random(200)] if weighted else None
    batch, stream = case.fit(weights=weights), case.subject.new()
    for piece in splits(rng, 400):
        stream.partial_fit(case.X[piece], rows_of(case.y, piece), rows_of(weights, piece))
    case.assert_same(stream, batch)
    assert stream.n_samples_seen_ == 400
    assert stream.n_effective_ == pytest.approx(batch.n_effective_, rel=1e-12)


def test_chunking_by_an_iterator(case, rng):
    pieces = splits(rng, 400)
    chunks = (case.X[at] if case.y is None else (case.X[at], case.y[at]) for at in pieces)
    case.assert_same(case.subject.new().fit(chunks), case.fit())


def test_chunking_by_a_source_that_refills_its_buffer(case):
    def chunks(buffer):
        for start in range(0, len(case.X), len(buffer)):
            buffer[:] = case.X[(rows := slice(start, start + len(buffer)))]
            yield buffer if case.y is None else (buffer, case.y[rows])

    case.assert_same(case.subject.new().fit(chunks(np.empty((40, 3)))), case.fit())


def test_chunking_into_single_weighted_rows(case, rng):
    model, weights = case.subject.new(), rng.integers(0, 4, len(case.X)) * 0.3
    for k in range(len(case.X)):
        model.partial_fit(case.X[k : k + 1], rows_of(case.y, slice(k, k + 1)), weights[k : k + 1])
    case.assert_same(model, case.fit(weights=weights))
    assert model.n_omitted_ == np.sum(weights == 0)


def test_order_of_merges_does_not_matter(case, rng):
    parts = [
        case.subject.new().partial_fit(case.X[at], rows_of(case.y, at)) for at in splits(rng, 400)
    ]
    while len(parts) > 1:
        part = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(part)
    case.assert_same(parts[0], case.fit())


def test_threads_do_not_matter(case, rng):
    X = case.subject.data(rng, 400_000)
    y, results = case.subject.target(X, rng), []
    for threads in (1, 2, 5):
        with fastmlsp.config(threads=threads):
            results.append(case.subject.read(case.subject.new().fit(X, y), X[:300]))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_origin_does_not_matter(case):
    offset = np.array([1e9, -1e9, 1e3])[: case.X.shape[1]]
    expected = case.subject.read(case.fit(), case.Q)
    case.assert_same(case.fit(X=case.X + offset), expected, case.Q + offset)


@pytest.mark.parametrize("units", [(1e-6, 1e-6, 1e-6), (1e6, 1e6, 1e6), (1e-70, 3.0, 1e70)])
def test_units_do_not_matter(case, units):
    units = np.array(units)[: case.X.shape[1]]
    expected = case.subject.in_units(case.subject.read(case.fit(), case.Q), units)
    case.assert_same(case.fit(X=case.X * units), expected, case.Q * units)


def memory_map(X, folder):
    np.save(folder / f"{len(X)}.npy", X)
    return np.load(folder / f"{len(X)}.npy", mmap_mode="r")


LAYOUTS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(np.repeat(X[::-1], 2, 0), 3, 1)[::-2, ::3],
    "float32": lambda X, _: X.astype(np.float32),
    "big-endian": lambda X, _: X.astype(">f8"),
    "list": lambda X, _: X.tolist(),
    "frame": lambda X, _: pd.DataFrame(X).add_prefix("x"),
    "map": memory_map,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(case, layout, tmp_path):
    X, Q = (LAYOUTS[layout](array, tmp_path) for array in (case.X, case.Q))
    case.assert_same(case.subject.new().fit(X, case.y), case.subject.read(case.fit(), case.Q), Q)


def test_layout_of_separate_columns(case, rng):
    X = case.subject.data(rng, 5003)
    y, weights = case.subject.target(X, rng), rng.random(5003)
    for rows, w in [(X, None), (X.astype(np.float32), weights), (with_value(X, np.nan), None)]:
        table = pl.DataFrame(dict(zip("abc", rows.T.copy(), strict=True)))
        case.assert_same(*(case.subject.new(nan_policy="omit").fit(x, y, w) for x in (table, rows)))


def test_layout_of_queries_in_separate_columns(case, rng):
    Q, model = case.subject.data(rng, 1500), case.fit(nan_policy="omit")
    for rows in (Q, Q.astype(np.float32), with_value(Q, np.nan)):
        table = pl.DataFrame(dict(zip("abc", rows.T.copy(), strict=True)))
        case.assert_same(model, case.subject.read(model, rows), table)


def test_layout_of_integers(case):
    X = np.round(case.X * case.subject.integer_scale)
    case.assert_same(case.fit(X=X.astype(np.int16)), case.fit(X=X), X[:30])


def test_weights_reach_everything(case, rng):
    counts = rng.integers(0, 4, 400)
    weighted, repeated = case.fit(weights=counts), case.fit(np.repeat(np.arange(400), counts))
    case.assert_same(weighted, repeated)
    assert weighted.n_effective_ == repeated.n_effective_
    assert (weighted.n_samples_seen_, weighted.n_omitted_) == (
        (counts > 0).sum(),
        (counts == 0).sum(),
    )


def test_relative_weights_have_no_unit(case, rng):
    weights = rng.random(400)
    model = case.fit(weights=weights)
    case.assert_same(case.fit(weights=weights * 1e-200), model)
    assert model.n_effective_ == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    case.assert_same(case.fit(weights=np.full(400, 3), weight_kind="importance"), case.fit())


def with_value(X, value):
    X = X.astype(
        type(value) if isinstance(value, complex) else object if isinstance(value, str) else float
    )
    X[7, -1] = value
    return X


BAD_FITS = {
    "nan": (lambda X: (with_value(X, np.nan), None), r"X contains NaN in row 7, column \d"),
    "infinite": (lambda X: (with_value(X, -np.inf), None), "X contains infinity in row 7"),
    "complex": (lambda X: (with_value(X, 1j), None), "Complex data.*X"),
    "text": (lambda X: (with_value(X, "1.5"), None), "X holds text"),
    "three axes": (lambda X: (X[:, :, None], None), "X must be"),
    "negative weight": (lambda X: (X, np.arange(len(X)) - 1), "sample_weight is negative in row 0"),
    "short weights": (lambda X: (X, np.ones(3)), "sample_weight has shape"),
    "nan weight": (lambda X: (X, np.full(len(X), np.nan)), "sample_weight contains NaN in row 0"),
}


def test_failure_changes_nothing(case):
    model = case.fit()
    before = case.subject.read(model, case.Q)
    for spoil, message in BAD_FITS.values():
        X, weights = spoil(case.X)
        for method in (model.fit, getattr(model, "partial_fit", model.fit)):
            with pytest.raises(ValueError, match=message):
                method(X, case.y, weights)
    with pytest.raises(ValueError, match="X is empty"):
        model.fit(case.X[:0], rows_of(case.y, slice(0)))
    with pytest.raises(ValueError, match="sample_weight is zero"):
        model.fit(case.X, case.y, np.zeros(400))
    case.assert_same(model, before, tolerance=0)


def test_streams_that_fail_change_nothing(case):
    model = case.fit()
    before = case.subject.read(model, case.Q)
    with pytest.raises(ValueError, match=r"X has \d features, but .* is expecting"):
        model.partial_fit(np.hstack([case.X, case.X]), case.y)
    chunks = [(X, case.y) for X in (case.X, with_value(case.X, np.nan))]
    with pytest.raises(ValueError, match="row 407"):
        model.partial_fit(iter(chunks))
    with pytest.raises(ValueError, match="settings differ: nan_policy"):
        model.merge(case.fit(nan_policy="omit"))
    assert model.n_samples_seen_ == 400
    case.assert_same(model, before, tolerance=0)


def test_buffers_are_not_shared(case, rng):
    X, weights = case.X.copy(), rng.random(400)
    expected = case.subject.read(case.fit(weights=weights), case.Q)
    model = case.subject.new()
    getattr(model, "partial_fit", model.fit)(X, case.y, weights)
    X[:], weights[:] = 0, 1
    for name in dir(type(model)):
        if name.endswith("_") and not name.startswith("_"):
            value = getattr(model, name, None)
            for array in value if isinstance(value, list) else [value]:
                if isinstance(array, np.ndarray):
                    array[...] = 0
    case.assert_same(model, expected, tolerance=0)


def test_merging_leaves_the_other_alone(case):
    first, second = case.subject.new(), case.fit(slice(200))
    first.merge(second).partial_fit(case.X[200:], rows_of(case.y, slice(200, None)))
    case.assert_same(second, case.fit(slice(200)), tolerance=0)
    case.assert_same(first, case.fit())


def test_omitting_drops_and_counts(case):
    model = case.fit(X=with_value(case.X, np.nan), nan_policy="omit")
    assert (model.n_samples_seen_, model.n_omitted_) == (399, 1)
    case.assert_same(model, case.fit(np.arange(400) != 7))


@pytest.mark.parametrize("how", ["file", "pickle"])
def test_saving_keeps_everything(case, rng, tmp_path, how):
    weights = rng.random(400)
    model = case.fit(slice(300), weights=weights)
    model.save(tmp_path / "model")
    loaded = (
        fastmlsp.load(tmp_path / "model") if how == "file" else pickle.loads(pickle.dumps(model))
    )
    assert repr(loaded) == repr(model)
    case.assert_same(loaded, model, tolerance=0)
    if hasattr(loaded, "partial_fit"):
        loaded.partial_fit(case.X[300:], rows_of(case.y, slice(300, None)), weights[300:])
        case.assert_same(loaded, case.fit(weights=weights))


def test_columns_are_matched_by_name(case):
    X, Q = (pd.DataFrame(array).add_prefix("x") for array in (case.X, case.Q))
    model = case.subject.new().fit(X, case.y)
    assert list(model.feature_names_in_) == list(X.columns)
    case.assert_same(model, case.subject.read(model, Q), Q[Q.columns[::-1]], tolerance=0)
    with pytest.raises(ValueError, match="has the columns"):
        case.subject.read(model, Q.add_prefix("other"))
    if hasattr(model, "merge"):
        with pytest.raises(ValueError, match="columns differ"):
            model.merge(case.subject.new().fit(X.add_prefix("other"), case.y))


def test_unfitted_says_so(case):
    with pytest.raises(NotFittedError):
        case.subject.read(case.subject.new(), case.Q)


@parametrize_with_checks(
    [kind() for kind in dict.fromkeys(type(subject.prototype) for subject in SUBJECTS.values())],
    expected_failed_checks=lambda estimator: INAPPLICABLE_CHECKS.get(type(estimator).__name__, {}),
)
def test_scikit_learn_contract(estimator, check):
    try:
        check(estimator)
    except (ValueError, AssertionError) as error:
        if re.search(CONTINUOUS_DATA, f"{error} {error.__cause__} {error.__context__}"):
            pytest.xfail("a discrete density refuses continuous data; the property tests stand in")
        raise
