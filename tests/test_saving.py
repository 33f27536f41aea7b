import numpy as np
import pytest

import fastmlsp
from fastmlsp import KernelDensity, _archive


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
