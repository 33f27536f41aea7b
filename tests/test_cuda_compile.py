"""Compile the kernels to PTX, with the arguments that the drivers pass. No GPU is needed."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.binning import Binner, Filled
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.scatter import Labels
from fastmlsp._kernels.profiles import PROFILES

runtime = pytest.importorskip("fastmlsp._kernels.cuda.runtime")
if runtime.SIMULATED:
    pytest.skip("the simulator has no compiler", allow_module_level=True)

from numba.cuda import dispatcher  # noqa: E402
from numba.cuda.typing.typeof import typeof  # noqa: E402

from fastmlsp._compute.cuda import binning, card, memory, pairs, scatter  # noqa: E402
from fastmlsp._kernels.cuda.pairs import Fold, Form  # noqa: E402

HOPPER = (9, 0)
compiled = {}


class Blank(np.ndarray):
    """Stands for GPU memory that no kernel writes."""

    def copy_to_host(self):
        return np.array(self)


@pytest.fixture
def ptx(monkeypatch):
    """Makes each launch a compile, and lists the code."""
    launched, cuda = [], runtime.cuda

    def compile_instead(kernel, blocks, threads, *arguments):
        key = kernel, tuple(map(typeof, arguments))
        if key not in compiled:
            options = {name: kernel.targetoptions[name] for name in ("fastmath", "launch_bounds")}
            compiled[key] = cuda.compile_ptx(kernel.py_func, key[1], cc=HOPPER, **options)[0]
        assert ".local" not in compiled[key], "an array of a thread is not in registers"
        launched.append(compiled[key])

    gpu = SimpleNamespace(id=0, compute_capability=HOPPER)
    for module in (cuda, dispatcher):  # Device functions are compiled for the current device.
        monkeypatch.setattr(module, "get_current_device", lambda: gpu)
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda, "to_device", lambda host: np.array(host).view(Blank))
    monkeypatch.setattr(cuda, "device_array", lambda *kind: np.zeros(*kind).view(Blank))
    monkeypatch.setattr(card, "limits_of", lambda number: card.Card(number, 128, 1056))
    monkeypatch.setattr(pairs, "free_bytes", lambda: 0)
    for module in (card, pairs, binning, scatter):
        monkeypatch.setattr(module, "launch", compile_instead)
    return launched


def compile_pairs(kernel, columns, *, dtype=float, skip=None, values=None, **changes):
    points = np.ones((4, columns))
    cloud = Cloud(points, None, Bandwidth(points[0]), PROFILES[kernel])
    driver = pairs.Pairs(cloud, 1e-6, values)
    driver.sums(driver.careful._replace(**changes), memory.readable(points.astype(dtype)), skip)


@pytest.mark.parametrize("kernel", PROFILES)
def test_each_profile(ptx, kernel):
    fold = Fold.SUM if PROFILES[kernel].is_compact else Fold.MOMENTS
    skip = np.arange(4) if kernel in ("gaussian", "tophat") else None
    compile_pairs(kernel, 2, skip=skip, fold=fold, correlated=kernel == "cosine", degree=11)
    assert "bar.sync" in ptx[0] and ".f32" not in ptx[0]


@pytest.mark.parametrize(
    ("kernel", "form", "real"),
    [
        *(("gaussian", form, real) for form in (Form.EXPANDED, Form.PLAIN) for real in "fd"),
        *(("exponential", Form.PLAIN, real) for real in "fd"),
    ],
)
def test_each_shortcut(ptx, kernel, form, real):
    skip = np.arange(4) if kernel == "exponential" else None
    compile_pairs(kernel, 3, dtype=real, skip=skip, form=form, real=np.dtype(real).type)
    assert ("ex2.approx.ftz.f32" in ptx[0]) == (real == "f")
    if real == "f":  # The pair loop ends at the first branch after its exponentials.
        loop = re.search(r"ld\.shared.*?ex2\.approx.*?bra", ptx[0], re.DOTALL)[0]
        assert ".f64" not in loop


@pytest.mark.parametrize("form", [Form.PLAIN, Form.UNCENTRED])
def test_the_nearest_sample(ptx, form):
    compile_pairs("gaussian", 2, form=form, fold=Fold.NEAREST, skip=np.arange(4))
    assert "bar.sync" in ptx[0]


def test_local_moments(ptx):
    values = np.ones((4, 3))
    compile_pairs("gaussian", 2, values=values, form=Form.PLAIN, fold=Fold.MOMENTS, spread=2)
    assert "bar.sync" in ptx[0]


@pytest.mark.parametrize(
    ("edges", "dtype", "weights", "instruction"),
    [
        ([np.arange(9.0)], np.float32, None, "shared.add.u32"),
        ([np.arange(9.0) ** 2] * 2, np.float64, np.float64, "shared.add.f64"),
        ([np.arange(9.0)], np.float64, np.int64, "shared.add.u64"),
        ([np.arange(99.0)] * 3, np.float64, None, "global.add.u64"),
        ([np.arange(9999.0)], np.float32, np.float32, "global.add.f64"),
    ],
)
def test_histograms(ptx, edges, dtype, weights, instruction):
    binner, floats = Binner(edges, 4), weights in (np.float32, np.float64)
    into = Filled.empty(binner.cells + 1, float if floats else np.int64, squares=floats, audit=True)
    columns = [np.ones(4, dtype)] * len(edges)
    binning.fill(binner._axes, columns, weights and np.ones(4, weights), into)
    assert instruction in ptx[0]


@pytest.mark.parametrize("dtype", [np.float16, np.bool_, np.float64, np.uint8])
def test_extremes_and_conversion(ptx, dtype):
    binning.extremes(memory.readable(np.ones(4, dtype), (dtype,)))
    assert "bar.sync" in ptx[-1]


@pytest.mark.parametrize(
    ("columns", "dtype", "weighted", "labelled", "diagonal"),
    [
        (4, np.float32, False, False, False),
        (16, np.float64, True, True, False),
        (256, np.float64, False, False, False),
        (256, np.float64, True, False, True),
    ],
)
def test_the_scatter(ptx, columns, dtype, weighted, labelled, diagonal):
    labels = Labels(np.zeros(4, int), 0, 1) if labelled else None
    weights = np.ones(4) if weighted else None
    scatter.moments(np.ones((4, columns), dtype), weights, labels, diagonal=diagonal)
    assert any("bar.sync" in code for code in ptx) != diagonal


def test_loading_cuda_leaves_numpy_as_it_was():
    assert not hasattr(np, "row_stack")
