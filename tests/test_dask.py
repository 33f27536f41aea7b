import os
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastmlsp
from fastmlsp import PCA, BayesClassifier, KernelDensity, LeastSquares, LogisticRegression, Moments
from tests.estimators import SUBJECTS


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    return frame.assign(
        y=np.where(frame.a + rng.normal(size=3000) > 0, "u", "v"), w=rng.random(3000)
    )


@pytest.mark.parametrize("name", SUBJECTS)
def test_every_estimator_fits_a_dask_array(rng, name):
    subject = SUBJECTS[name]
    X, weights = subject.data(rng, 400), rng.random(400)
    y, parts = subject.target(X, rng), da.from_array(X, ((0, 1, 9, *[39] * 10), 2))
    model, expected = (
        subject.new().fit(x, y, w) for x, w in [(parts, da.from_array(weights, 70)), (X, weights)]
    )
    np.testing.assert_allclose(
        subject.read(model, X), subject.read(expected, X), subject.tolerance, subject.tolerance
    )
    assert model.n_samples_seen_ == 400


def test_results_are_lazy(frame):
    def fail(block):
        raise AssertionError("A result was computed too soon.")

    X = frame[["a", "b"]].to_numpy()
    model, parts = LeastSquares().fit(X, frame.w), da.from_array(X, (700, 1))
    assert model.predict(parts.map_blocks(fail, meta=X[:0])).shape == (3000,)
    lazy, expected = model.predict(parts, return_std=True), model.predict(X, return_std=True)
    model.fit(X, frame.a)
    np.testing.assert_allclose(dask.compute(*lazy), expected, rtol=1e-13)
    with pytest.raises(ValueError, match="X has 1 features"):
        model.predict(parts[:, :1])


def test_errors_name_the_place(frame):
    frame.loc[1700, "b"] = np.nan
    with pytest.raises(ValueError, match="row 200 of partition 1, column 'b'"):
        Moments().fit(dd.from_pandas(frame, 2), "y")
    with pytest.raises(ValueError, match="row 1700, column 1"):
        Moments().fit(da.from_array(frame[["a", "b"]].to_numpy(), 500))
    with pytest.raises(ValueError, match="y has 3 partitions, but X has 2"):
        Moments().fit(dd.from_pandas(frame[["a"]], 2), dd.from_pandas(frame.y, 3))


def test_tasks_take_one_thread_each(monkeypatch):
    seen, summarise = [], Moments._summarise

    def spy(*arguments):
        seen.append(fastmlsp.get_config()["threads"])
        return summarise(*arguments)

    monkeypatch.setattr(Moments, "_summarise", spy)
    monkeypatch.setitem(fastmlsp._config._permanent, "threads", 4)
    Moments().fit(da.ones((9, 2), chunks=3))
    assert seen == [1, 1, 1]


def die_once(part, marker):
    if part.index[0] == 2400 and not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return part


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_on_a_cluster_that_loses_a_worker(frame, tmp_path):
    parts = dd.from_pandas(frame, 10)
    doomed = parts.map_partitions(die_once, str(tmp_path / "died"), meta=parts._meta)
    local = [x.fit(frame, "y", "w") for x in (BayesClassifier(), LogisticRegression(), PCA())]
    kde = KernelDensity(0.3, rtol=0).fit(frame[["a", "b"]])
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        remote = [
            BayesClassifier().fit(doomed, "y", "w"),
            LogisticRegression().fit(parts, "y", parts.w.rename("v")),
        ]
        assert (tmp_path / "died").exists()
        assert remote[0].n_samples_seen_ == 3000
        np.testing.assert_allclose(
            remote[0].predict_proba(parts).compute(), local[0].predict_proba(frame), rtol=1e-10
        )
        np.testing.assert_array_equal(remote[0].predict(parts).compute(), local[0].predict(frame))
        np.testing.assert_allclose(
            remote[1].coef_, LogisticRegression().fit(frame, "y", frame.w).coef_, rtol=1e-9
        )
        np.testing.assert_allclose(
            local[2].transform(parts).compute(), local[2].transform(frame), atol=1e-12
        )
        assert kde.score(parts) == pytest.approx(kde.score(frame), rel=1e-12)


REORDERINGS = {
    "sort": lambda x: x.sort_values("g"),
    "shuffle": lambda x: x.shuffle("g"),
    "index": lambda x: x.set_index("g"),
    "merge": lambda x: x.merge(dd.from_pandas(pd.DataFrame({"g": range(5)}), 3), broadcast=False),
}


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_columns_of_a_shuffled_frame_stay_paired(rng, frame, reordering):
    frame = frame.assign(g=rng.integers(5, size=3000), y=2 * frame.a + frame.b)
    parts = REORDERINGS[reordering](dd.from_pandas(frame, npartitions=6))
    model = LeastSquares().fit(parts[["a"]], parts.y, parts.w)
    expected = LeastSquares().fit(frame[["a"]], frame.y, frame.w)
    np.testing.assert_allclose(model.coef_, expected.coef_)
    assert model.score(parts, parts.y) == pytest.approx(expected.score(frame, frame.y))
    models = [fastmlsp.Gaussian().fit(frame[["a"]] * scale) for scale in (1, 2)]
    ours, right = (fastmlsp.compare(models, x)[1].gap_stderr for x in (parts, frame))
    assert ours == pytest.approx(right)


def test_arrays_of_a_shuffled_frame_are_paired_or_refused(rng, frame):
    frame = frame.assign(g=rng.integers(5, size=3000), y=2 * frame.a)
    parts = dd.from_pandas(frame, npartitions=6).shuffle("g")
    X, y = parts[["a"]], parts.y
    for pair in [(X, y.values), (X.values, y.values), (PCA().fit(X).transform(X), y)]:
        with pytest.raises(ValueError, match="shuffles X and y separately"):
            LeastSquares().fit(*pair)
    both, kept = parts[["a", "y"]].values, parts.persist()
    for pair in [(both[:, :1], both[:, 1]), (kept[["a"]].values, kept.y.values)]:
        assert LeastSquares().fit(*pair).coef_ == pytest.approx([2])


def test_columns_of_parquet_shards_stay_paired(frame, tmp_path):
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    parts = dd.read_parquet(tmp_path)
    model, expected = (LeastSquares().fit(x[["a", "b"]], x.w) for x in (parts, frame))
    np.testing.assert_allclose(model.coef_, expected.coef_)


def test_set_output_leaves_results_lazy(frame):
    model = PCA(1).set_output(transform="pandas").fit(rows := frame[["a", "b"]])
    scores = model.transform(dd.from_pandas(rows, npartitions=3))
    np.testing.assert_allclose(scores.compute(), model.transform(rows))
