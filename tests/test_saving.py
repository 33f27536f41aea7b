from pathlib import Path

import numpy as np
import pytest

import fastmlsp
from fastmlsp import KernelDensity, _archive
from fastmlsp._load import SAVED_NAMES
from tests.estimators import SUBJECTS, Subject

SAVED = Path(__file__).parent / "saved"
KEPT = SUBJECTS | {
    "kde-compressed": Subject(
        KernelDensity(1.0, max_memory=2000),
        data=lambda rng, n: rng.normal(size=(n, 1)),
        tolerance=3e-6,
    ),
    "pca-wide": Subject(
        fastmlsp.PCA(2),
        lambda model, Q: model.transform(Q),
        data=lambda rng, n: rng.normal(size=(n // 50, 9)),
    ),
}


def example(name):
    """A fitted model and some rows. The legacy generator's stream never changes."""
    subject, rng = KEPT[name], np.random.RandomState(0)
    X = subject.data(rng, 300)
    return subject.new().partial_fit(X, subject.target(X, rng)), X


@pytest.fixture
def saved(tmp_path, rng):
    KernelDensity(np.array([0.5, 2.0])).fit(rng.normal(size=(50, 2))).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_a_truncated_or_corrupted_file_is_refused(saved):
    whole = saved.read_bytes()
    flipped = whole[:700] + bytes([whole[700] ^ 1]) + whole[701:]
    for damaged in (b"", whole[:10], whole[: len(whole) // 2], whole[:-1], flipped):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            fastmlsp.load(saved)


def test_a_foreign_file_is_refused(saved):
    np.savez(saved, fastmlsp=np.array([print], dtype=object))
    with pytest.raises(ValueError, match="not saved by fastmlsp"):
        fastmlsp.load(saved)
    _archive.write(saved, {"estimator": "load"})
    with pytest.raises(ValueError, match="holds a 'load'"):
        fastmlsp.load(saved)


def test_a_newer_file_is_refused(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_archive, "FORMAT_VERSION", _archive.FORMAT_VERSION + 1)
        KernelDensity(1).fit([0]).save(saved)
    with pytest.raises(ValueError, match="upgrade fastmlsp"):
        fastmlsp.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"partial")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        KernelDensity(1).fit([0]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("name", KEPT)
def test_version_1_files_open(name):
    (model, X), subject = example(name), KEPT[name]
    loaded = fastmlsp.load(SAVED / f"{name}.v1.npz")
    np.testing.assert_allclose(
        subject.read(loaded, X), subject.read(model, X), subject.tolerance, 1e-9
    )
    assert loaded.merge(model).n_samples_seen_ == 2 * len(X)


def test_every_class_has_a_saved_file():
    assert {type(subject.prototype).__name__ for subject in KEPT.values()} == set(SAVED_NAMES)


if __name__ == "__main__":
    for name in KEPT:
        if not (path := SAVED / f"{name}.v{_archive.FORMAT_VERSION}.npz").exists():
            example(name)[0].save(path)
