import copy
import pickle
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.stats

from fastmlsp import LeastSquares, Moments
from reference import regression as reference

NIST = "Filip Longley NoInt1 NoInt2 Norris Pontius Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"


def nist_problem(folder, name):
    """X, y, the certified (estimate, error) of each parameter, the residual std and R²."""
    lines = (folder / "nist_lls" / f"{name}.dat").read_text().splitlines()
    header, data = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    certified = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", header, re.M), float)
    X = data[:, 1:]
    if X.shape[1] == 1:
        degree = len(certified) - (not name.startswith("NoInt"))
        X = X ** np.arange(1, degree + 1)
    numbers = (re.search(rf"{x} +([\d.E+-]+)", header)[1] for x in ("Deviation", "R-Squared"))
    return X, data[:, 0], certified, *map(float, numbers)


def digits(actual, expected):
    errors = np.abs(actual - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -np.log10(np.max(errors) + 1e-99)


def row_by_row(model, X, y, _):
    for i in range(len(X)):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
        assert i % 2 or model.n_samples_seen_ == i + 1  # Looking makes waiting rows merge.
    return model


def from_saved_shards(model, X, y, folder):
    from fastmlsp import load

    for k in (2, 0, 1):
        copy.copy(model).fit(X[k::3], y[k::3]).save(folder / "shard")
        model.merge(load(folder / "shard"))
    return model


@pytest.mark.parametrize("name", NIST.split())
@pytest.mark.parametrize("way", [lambda m, X, y, _: m.fit(X, y), row_by_row, from_saved_shards])
def test_nist(shared_data, tmp_path, name, way):
    X, y, certified, residual_std, r2 = nist_problem(shared_data, name)
    has_intercept = not name.startswith("NoInt")
    model = way(LeastSquares(fit_intercept=has_intercept), X, y, tmp_path)
    estimates = np.append(model.intercept_, model.coef_)[not has_intercept :]
    errors = np.append(model.intercept_stderr_, model.coef_stderr_)[not has_intercept :]
    wanted = 7 if name == "Filip" else 12
    assert model.rank_ == X.shape[1]
    assert digits(estimates, certified[:, 0]) >= wanted
    assert digits(errors, certified[:, 1]) >= (wanted if residual_std else 9)
    assert digits(model.residual_std_, residual_std) >= (wanted if residual_std else 9)
    assert digits(model.r2_, r2) >= wanted


@pytest.mark.parametrize("condition", [1, 10, 20, 1e2, 1e4, 1e8, 1e12])
@pytest.mark.parametrize("noise", [0, 1e-2])
def test_large_problems_keep_up_with_qr(rng, condition, noise):
    turn = scipy.stats.ortho_group.rvs(8, random_state=1)
    X = rng.normal(size=(3000, 8)) * np.geomspace(1, 1 / condition, 8) @ turn
    y = X @ rng.normal(size=8) + noise * rng.normal(size=3000)
    exact = reference.exact_least_squares(X, y)[1:]
    X, y = np.tile(X, (10, 1)), np.tile(y, 10)
    Q, R = np.linalg.qr(np.c_[np.ones(len(X)), X])
    by_qr = scipy.linalg.solve_triangular(R, Q.T @ y)[1:]
    ours, theirs = (np.linalg.norm(w - exact) for w in (LeastSquares().fit(X, y).coef_, by_qr))
    assert ours <= 10 * theirs


@pytest.mark.parametrize(("n", "d"), [(50, 3), (30_000, 1), (30_000, 3), (9000, 7), (3000, 21)])
@pytest.mark.parametrize("alpha", [0, 30.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_the_reference(rng, n, d, alpha, intercept):
    X, counts = rng.normal(size=(n, d)) + 2, rng.integers(1, 4, n)
    Y, Q = X @ rng.normal(size=(d, 2)) + rng.normal(size=(n, 2)) + 5, rng.normal(size=(9, d))
    expected = reference.least_squares(
        X.repeat(counts, 0), Y.repeat(counts, 0), Q, alpha, intercept
    )
    for rows, y, weights in [
        (X, Y, counts),
        (np.asfortranarray(X), Y, counts),
        (np.asfortranarray(X.repeat(counts, 0)), Y.repeat(counts, 0), None),
    ]:
        model = LeastSquares(alpha, intercept).fit(rows, y, weights)
        for name, value in expected.items():
            actual = model.predict(Q, True) if name == "predict" else getattr(model, name)
            np.testing.assert_allclose(actual, value, rtol=1e-9, atol=1e-12, err_msg=name)
    gram, cross = model.normal_equations()
    np.testing.assert_allclose(gram, (X.T * counts) @ X, rtol=1e-12)
    np.testing.assert_allclose(cross, (X.T * counts) @ Y, rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [4, 40, 40_000])
def test_collinear_columns_give_the_least_norm(rng, dtype, n):
    A = rng.normal(size=(n, 4)).astype(dtype)
    X = np.c_[A, A[:, 0] * 3 - A[:, 1], A[:, 2], np.full(n, 7, dtype)]
    y = A @ [1, 2, 3, 4] + rng.normal(size=n)
    model, centred = LeastSquares().fit(X, y), X - X.mean(axis=0, dtype=float)
    expected = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-5)[0]
    assert model.rank_ == min(4, n - 1)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-5 if dtype is np.float32 else 1e-11)
    assert model.intercept_ == pytest.approx(y.mean() - X.mean(axis=0, dtype=float) @ model.coef_)


def test_a_redundant_column_leaves_other_units_alone(rng):
    a, b = rng.normal(size=(2, 500))
    model = LeastSquares().fit(np.c_[a * 1e9, a * 1e9 / 3, b * 1e-9], a + b)
    np.testing.assert_allclose(model.coef_, [0.9e-9, 0.3e-9, 1e9], rtol=1e-10)


@pytest.mark.parametrize("n", [30, 50_000])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_squares_may_leave_the_range_of_floats(rng, n, unit):
    X, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    model, plain = LeastSquares().fit(X * [unit, 1], y), LeastSquares().fit(X, y)
    np.testing.assert_allclose(model.coef_ * [unit, 1], plain.coef_, rtol=1e-9)


def test_generalised_cross_validation(rng):
    X = rng.normal(size=(40, 25)) * np.geomspace(1e-2, 1e2, 25)
    y, alphas = 10 * X[:, 12] + 2 * rng.normal(size=40), np.geomspace(1e-4, 1e5, 40)
    centred, scores = X - X.mean(axis=0), []
    for alpha in alphas:
        hat = (
            centred @ np.linalg.solve(centred.T @ centred + alpha * np.eye(25), centred.T) + 1 / 40
        )
        scores.append(np.sum((y - hat @ y) ** 2) / (40 - np.trace(hat)) ** 2)
    model = LeastSquares(list(alphas)).fit(X, y)
    assert 0 < np.argmin(scores) < 39
    assert model.alpha_ == alphas[np.argmin(scores)]
    np.testing.assert_array_equal(model.coef_, LeastSquares(model.alpha_).fit(X, y).coef_)


def test_intervals_cover(rng):
    hits = []
    for _ in range(400):
        X = rng.normal(size=(12, 2))
        y = X @ [1, 2] + rng.normal(size=12)
        low, high = LeastSquares().fit(X[:7], y[:7]).predict_interval(X[7:], 0.8)
        hits.append((low < y[7:]) & (y[7:] < high))
    assert np.mean(hits) == pytest.approx(0.8, abs=0.035)


def test_summary_has_the_figures(rng):
    frame = pd.DataFrame({"speed": rng.normal(size=30), "cost": rng.normal(size=30)})
    line = scipy.stats.linregress(frame.speed, frame.cost)
    text = LeastSquares().fit(frame, "cost").summary()
    figures = np.array(re.search("^speed(.*)", text, re.M)[1].split(), float)
    expected = [line.slope, line.stderr, line.slope / line.stderr, line.pvalue]
    np.testing.assert_allclose(figures, expected, rtol=5e-3)
    assert f"cost: R² {line.rvalue**2:.6f}" in text


def test_other_targets_do_not_merge(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 3)), columns=list("xyz"))
    with pytest.raises(ValueError, match=r"y has the columns \['z'\], but"):
        LeastSquares().fit(frame[["x", "y"]], "y").merge(LeastSquares().fit(frame[["x", "z"]], "z"))


def test_from_moments(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 4)) + 1e6, columns=list("abcd"))
    for y, positions in [("b", 1), (["d", "a"], [3, 0])]:
        expected = LeastSquares().fit(frame, y)
        for model in (LeastSquares().fit(Moments().fit(frame), x) for x in (y, positions)):
            np.testing.assert_allclose(model.predict(frame), expected.predict(frame), rtol=1e-14)
            np.testing.assert_allclose(model.coef_stderr_, expected.coef_stderr_, rtol=1e-12)
    with pytest.raises(ValueError, match="y must name"):
        LeastSquares().fit(Moments().fit(frame))


def test_moments_with_too_few_digits_are_refused(rng):
    x = np.linspace(3, 9, 80)
    with pytest.raises(ValueError, match="too few digits"):
        LeastSquares().fit(Moments().fit(np.c_[np.sin(x), x[:, None] ** np.arange(1, 9)]), 0)
    exact = LeastSquares().fit(Moments().fit(np.c_[x, 3 * x + 1]), 1)
    assert exact.coef_ == pytest.approx(3, rel=1e-14)
    with pytest.raises(ValueError, match="too few digits for the residuals"):
        exact.summary()


def test_halflife_weighs_rows_by_age(rng):
    X, y = rng.normal(size=(300, 2)), rng.normal(size=300)
    expected = LeastSquares().fit(X, y, 0.5 ** (np.arange(299, -1, -1) / 20))
    model = row_by_row(LeastSquares(halflife=20), X, y, None)
    for name in ("coef_", "coef_stderr_", "n_effective_"):
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-12)


def test_waiting_rows_are_checked_and_not_shared(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    model = LeastSquares().partial_fit(X[:3], y[:3]).partial_fit(X[3:5], y[3:5])
    for rows, values, message in [
        (X[:1] * np.nan, y[:1], "X contains NaN"),
        (X[:1], y[:1] * np.inf, "y contains NaN, infinity"),
        (X[:2], y[:1], "y has 1 rows"),
        (X[:1], X[:1], "y has 2 column"),
    ]:
        model.partial_fit(X[:0], y[:0])
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X[:1], y[:1]).partial_fit(rows, values)
    twins = [copy.copy(model), pickle.loads(pickle.dumps(model))]
    model.partial_fit(X[5:6], y[5:6]).partial_fit(X[6:7], y[6:7])
    assert [x.n_samples_seen_ for x in (model, *twins)] == [11, 9, 9]
    with pytest.raises(ValueError, match="Settings have changed"):
        model.partial_fit(X[:1], y[:1]).set_params(halflife=3).partial_fit(X[:1], y[:1])


def test_case_r1_columns_in_far_apart_units():
    X = np.array([[1e7, 0], [-1e7, 0], [0, 1], [0, -1]])
    np.testing.assert_allclose(LeastSquares().fit(X, X @ [1e-7, 1]).coef_, [1e-7, 1], rtol=1e-15)


def test_case_r2_large_abscissae():
    model = LeastSquares().fit(np.linspace(1.9e14, 2.5e14, 10)[:, None], np.linspace(1, 0, 10))
    assert model.coef_[0] == pytest.approx(-1 / 6e13, rel=1e-14, abs=0)
    assert model.intercept_ == pytest.approx(Fraction(25, 6), rel=1e-14)


def test_case_r3_float32_integers(rng):
    X = rng.integers(1000, 10_000, (10**6, 3)).astype(np.float32)
    model = LeastSquares().fit(X, X @ np.float32([3, 1, -5]) + 2)
    assert model.intercept_ == pytest.approx(2, rel=1e-14)


@pytest.mark.parametrize("step", [1000, 10**5])
def test_case_r5_a_long_silence(rng, step):
    model, X = LeastSquares(halflife=10), rng.normal(size=(1000, 3))
    model.partial_fit(X, X @ [9, 9, 9])
    for _ in range(0, 10**5, step):
        model.partial_fit(np.zeros((step, 3)), np.zeros(step))
        assert np.isfinite(
            [*model.coef_, *model.coef_stderr_, model.r2_, *model.predict(X[:1])]
        ).all()
    np.testing.assert_allclose(model.partial_fit(X, X @ [1, -2, 3]).coef_, [1, -2, 3], rtol=1e-13)


def test_unseen_levels_of_a_one_hot_column_get_no_slope(rng):
    X = np.c_[rng.normal(size=(300, 2)), np.eye(100)[rng.integers(100, size=300)]]
    y = rng.normal(size=300)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert not X.any(axis=0).all()
    np.testing.assert_allclose(LeastSquares().fit(X, y).coef_, expected, atol=1e-11)


@pytest.mark.parametrize(("noise", "rank"), [(0.2, 30), (0.0, 29)])
def test_a_coarse_float32_column_is_judged_beside_its_relatives_alone(rng, noise, rank):
    z = rng.normal(size=2000)
    near = z + noise * rng.normal(size=2000)
    X = np.c_[1.7e9 + 1000 * z, near, rng.normal(size=(2000, 28))].astype(np.float32)
    y = 3 * near - 2 * z + 0.1 * rng.normal(size=2000)
    model = LeastSquares().fit(X, y)
    assert model.rank_ == rank
    assert model.r2_ == pytest.approx(model.score(X, y), rel=1e-9)


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_ridge_errors_of_proportional_columns(rng, alpha):
    t, y = 1.7e9 + rng.integers(3 * 10**7, size=200), rng.normal(size=200)
    (alone,) = LeastSquares().fit(t[:, None], y).coef_stderr_
    errors = LeastSquares(alpha).fit(np.c_[t, 1000 * t], y).coef_stderr_
    np.testing.assert_allclose(errors, alone * np.array([1, 1000]) / (1 + 1000**2), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "factors"), [(np.float32, [1, 1000]), (np.float64, [1e6, 1e6])])
def test_large_redundant_columns_leave_the_ridge_error_of_a_small_one(rng, dtype, factors):
    z, t = rng.normal(size=400), 1.7e9 + rng.integers(3 * 10**7, size=400)
    X, y = np.c_[z, np.outer(t, factors)].astype(dtype), z + rng.normal(size=400)
    both, one = (LeastSquares(1.0).fit(x, y).coef_stderr_ for x in (X, X[:, :2]))
    np.testing.assert_allclose([both[0], both[1:] @ factors / factors[0]], one, rtol=1e-5)
