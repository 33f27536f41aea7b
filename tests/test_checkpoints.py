import os

import numpy as np
import pandas as pd
import pytest

import fastmlsp
from fastmlsp import LeastSquares, Moments, _archive, _checkpoint, fit_with_checkpoint, scan
from fastmlsp._sources import tables
from tests.helpers import start_python


@pytest.fixture
def source(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_VALUES", 1)
    monkeypatch.setattr(_checkpoint, "_WORK_PER_SAVE", 0)
    frame = pd.DataFrame(rng.normal(size=(6000, 3)), columns=list("aby"))
    frame.iloc[::700, 0] = np.nan
    (tmp_path / "0.csv").write_text(frame[:2500].to_csv(index=False).replace("\n", "\n,,\n", 5))
    frame[2500:].to_parquet(tmp_path / "1.parquet", row_group_size=1500)
    return scan([tmp_path / "0.csv", tmp_path / "1.parquet"])


def run(source, saves, monkeypatch, y="y", **settings):
    """Fit, but stop as if killed when it comes to the checkpoint after `saves`."""
    write, left = _archive.write, iter(range(saves))

    def write_or_stop(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        write(*arguments)

    model = LeastSquares(halflife=999, nan_policy="omit", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(_archive, "write", write_or_stop)
        try:
            return fit_with_checkpoint(
                model, source, y, checkpoint=source.paths[0].with_name("c"), every=0
            )
        except KeyboardInterrupt:
            return None


def test_a_fit_that_is_stopped_after_every_chunk(source, monkeypatch):
    expected, attempts = LeastSquares(halflife=999, nan_policy="omit").fit(source, "y"), 1
    while (model := run(source, 1, monkeypatch)) is None:
        attempts += 1
    assert attempts > 5
    for model in (model, run(source, 0, monkeypatch)):  # noqa: B020
        assert (model.n_samples_seen_, model.n_omitted_) == (5991, 9)
        np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-13)


def test_changed_inputs_are_refused(source, monkeypatch):
    run(source, 2, monkeypatch)
    for other, options, message in [
        (source, {"alpha": 1}, "The checkpoint is for LeastSquares"),
        (source, {"y": "b"}, "other columns or options"),
        (scan(source.paths, ["a"]), {}, "other columns or options"),
        (scan(source.paths[:1]), {}, "other files"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(other, 9, monkeypatch, **options)
    path, before = source.paths[0], source.paths[0].stat()
    path.write_text(path.read_text().replace("1", "2", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match=r"0\.csv has changed"):
        run(source, 9, monkeypatch)
    Moments().fit([1, 2]).save(path.with_name("c"))
    with pytest.raises(ValueError, match="not a checkpoint"):
        run(source, 9, monkeypatch)


def test_a_checkpoint_of_version_0_2_goes_on(source, monkeypatch):
    run(source, 2, monkeypatch)
    content = _archive.read(path := source.paths[0].with_name("c"), None)
    columns, options, *beside = content["checkpoint"]["reading"]
    content["checkpoint"]["reading"] = (columns, options[:7], *beside)  # It had no `quote`.
    _archive.write(path, content)
    assert run(source, 99, monkeypatch).n_samples_seen_ == 5991


def test_a_fit_that_is_killed_while_it_writes_a_checkpoint(source, monkeypatch):
    code = """
        import os, signal, sys
        from fastmlsp import LeastSquares, _checkpoint, fit_with_checkpoint, scan
        from fastmlsp._sources import tables
        tables.CHUNK_VALUES, _checkpoint._WORK_PER_SAVE, saves = 1, 0, iter(range(3))
        os.fsync = lambda _: next(saves, None) is None and os.kill(os.getpid(), signal.SIGKILL)
        model = LeastSquares(halflife=999, nan_policy="omit")
        fit_with_checkpoint(model, scan(sys.argv[2:]), "y", checkpoint=sys.argv[1], every=0)
    """
    process = start_python(code, path := source.paths[0].with_name("c"), *source.paths)
    process.communicate()
    assert process.returncode == -9
    assert 0 < fastmlsp.load(path).n_samples_seen_ < 5991
    expected = LeastSquares(halflife=999, nan_policy="omit").fit(source, "y")
    np.testing.assert_allclose(run(source, 99, monkeypatch).coef_, expected.coef_, 1e-12)


def test_a_kill_while_saving_leaves_the_old_file(tmp_path):
    Moments().fit([1, 2]).save(tmp_path / "model.npz")
    code = """
        import os, signal, sys, fastmlsp
        model = fastmlsp.load(sys.argv[1])
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        model.merge(model).save(sys.argv[1])
    """
    process = start_python(code, tmp_path / "model.npz")
    process.communicate()
    assert process.returncode == -9
    assert fastmlsp.load(tmp_path / "model.npz").n_samples_seen_ == 2


def test_a_bandwidth_by_name_goes_on(source):
    model = fastmlsp.KernelDensity({"y": 3, "a": 1, "b": 2}, nan_policy="omit")
    for _ in range(2):
        fit_with_checkpoint(model, source, checkpoint=source.paths[0].with_name("c"), every=0)
        assert (model.n_samples_seen_, model.bandwidth_.tolist()) == (5991, [1, 2, 3])
