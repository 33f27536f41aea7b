"""The CUDA back end against brute force. `test_cuda_simulator.py` runs this on the simulator."""

import ctypes
import math
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
import scipy.stats

import fastmlsp
from fastmlsp import BayesClassifier, Gaussian, Histogram, KernelDensity, Moments
from fastmlsp._checks import NonFiniteError
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.cuda.arrays import is_on_device, to_host, wrap
from fastmlsp._compute.extents import extremes
from fastmlsp._compute.scatter import Labels, moments
from fastmlsp._kernels.profiles import PROFILES
from reference import kde
from reference.moments import mean_and_scatter
from reference.regression import kernel_regression
from tests.helpers import assert_logs_close, random_bandwidth

pytestmark = [
    pytest.mark.gpu,
    # Simulated kernels compute with NumPy's scalars, which warn where a GPU is silent.
    pytest.mark.filterwarnings(r"ignore::RuntimeWarning:fastmlsp\._kernels\..*"),
]

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def size(rows):
    return rows if SIMULATED else rows * 41


def view_of_host_memory(description, owner):
    """The simulator's GPU memory is host memory, but it lacks this function."""
    from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

    dtype = np.dtype(description["typestr"])
    raw = (ctypes.c_byte * (description["shape"][0] * dtype.itemsize)).from_address(
        description["data"][0]
    )
    raw.owner = owner
    return FakeCUDAArray(np.frombuffer(raw, dtype))


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """Sets `device="cuda"`. It lists the pair kernels that ran, and can shrink the card."""
    runtime = pytest.importorskip("fastmlsp._kernels.cuda.runtime")
    if not runtime.cuda.is_available():
        pytest.skip("there is no GPU")
    from fastmlsp._compute.cuda import card, pairs

    if SIMULATED:
        sys.setswitchinterval(1e-4)  # The simulator spins while its threads come to a barrier.
        monkeypatch.setattr(runtime.cuda, "from_cuda_array_interface", view_of_host_memory, False)
    variants, make, limits = [], pairs.pair_kernel, card.limits_of(card.card().number)
    monkeypatch.setattr(pairs, "pair_kernel", lambda x: variants.append(x) or make(x))

    def limit(**changes):
        monkeypatch.setattr(card, "limits_of", lambda _: limits._replace(**changes))
        monkeypatch.setattr(pairs, "free_bytes", lambda: 0)

    with fastmlsp.config(device="cuda"):
        yield SimpleNamespace(variants=variants, limit=limit)


class Foreign:
    """`view(host)` on the GPU, with its strides, as some other library would export it."""

    def __init__(self, host, view=lambda x: x):
        from numba import cuda

        host = np.ascontiguousarray(host)
        self.memory, self.host = cuda.to_device(host.reshape(-1)), view(host)
        start = self.memory.ctypes.data if SIMULATED else self.memory.device_ctypes_pointer.value
        self.__cuda_array_interface__ = self.host.__array_interface__ | {
            "data": (start + self.host.ctypes.data - host.ctypes.data, False)
        }


def cloud_of(X, weights, width):
    return Cloud(X, weights, Bandwidth(np.full(X.shape[1], width)), PROFILES["gaussian"])


@pytest.mark.parametrize("kernel", kde.KERNELS)
def test_every_kernel_is_exact_with_weights_far_from_the_origin(rng, kernel):
    X, weights = rng.normal(size=(size(21), 2)) + 1e9, rng.uniform(1e-3, 1, size(21))
    Q = np.vstack([X[:5] + 0.2, X[:2] + 50, X[:1] * 1e9])
    H = random_bandwidth(rng, 2)
    model = KernelDensity(H, kernel, 0, "direct").fit(X, sample_weight=weights)
    assert_logs_close(model.logpdf(Q), kde.logpdf(X, Q, H, kernel, weights))


@pytest.mark.parametrize(
    ("kernel", "rtol", "first"),
    [
        ("gaussian", 1e-2, ("EXPANDED", np.float32)),
        ("gaussian", 1e-4, (None, np.float32)),
        ("gaussian", 1e-6, ("EXPANDED", np.float64)),
        ("gaussian", 1e-9, ("EXPANDED", np.float64)),
        ("exponential", 1e-4, ("PLAIN", np.float32)),
    ],
)
def test_rtol_holds_in_the_tails_and_beside_outliers(rng, gpu, kernel, rtol, first):
    X = np.vstack([rng.normal(size=(size(20), 3)), [[3e3, 0, 0], [0, 1e200, 0]]])
    Q = np.vstack([X[:4] * 0.9, np.geomspace(2, 1e5, 6)[:, None] * X[0], X[-2] + 0.3])
    model = KernelDensity(0.3, kernel, rtol, "direct").fit(X)
    logs, errors = model.logpdf(Q, return_error=True)
    truth = kde.logpdf(X, Q, 0.3, kernel)
    assert_logs_close(logs, truth, rtol)
    assert (np.abs(logs - truth) <= errors).all()
    assert gpu.variants[0].real is first[1] and first[0] in (None, gpu.variants[0].form.name)


@pytest.mark.skipif(not SIMULATED, reason="only the simulator calls device functions from Python")
@pytest.mark.parametrize("degree", [5, 7, 11])
def test_exp2_has_its_stated_error(degree):
    from fastmlsp._kernels.cuda.arithmetic import EXP2_ERRORS, exp2_of_degree

    exp2 = exp2_of_degree(degree)
    x = np.concatenate([np.linspace(-1.5, 0.5, 401), [-1021.3, -77.5]])
    errors = np.array([exp2(value) for value in x]) / np.exp2(x.astype(np.longdouble)) - 1
    assert np.abs(errors).max() <= EXP2_ERRORS[degree]
    assert [exp2(value) for value in (-1023.0, -1e5, -1e300, -math.inf)] == [0, 0, 0, 0]


def test_queries_that_are_not_finite_and_the_edge_of_the_support():
    model = KernelDensity(0.1, "tophat", method="direct").fit(np.zeros((3, 1)))
    logs = model.logpdf([[np.nan], [np.inf], [0.1], [0.0999]])
    assert_logs_close(logs, [np.nan, -np.inf, -np.inf, math.log(5)])


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_leave_one_out_over_chunks_of_samples_and_waves_of_queries(rng, gpu, kernel):
    X = np.append(rng.normal(size=size(12)), 60.0)
    counts = rng.integers(1, 3, len(X))
    gpu.limit(chunk_bytes=16 * size(10))
    model = KernelDensity(0.8, kernel, 0, "direct").fit(X, sample_weight=counts)
    assert_logs_close(model.loo_logpdf(), kde.loo_logpdf(X, 0.8, kernel, counts))


def test_bounds_with_queries_on_the_gpu(rng, gpu):
    X, Q = rng.exponential(size=(size(12), 1)), np.array([[0.0], [0.4], [9.0]])
    with fastmlsp.config(device="cpu"):
        logs = KernelDensity(0.5, bounds=(0, None)).fit(X).logpdf(Foreign(Q))
    assert gpu.variants
    assert_logs_close(logs.copy_to_host(), kde.reflected_logpdf(X, Q, 0.5, [(0, None)]), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_strided_queries_on_the_gpu(rng, dtype):
    X = rng.normal(size=(size(10), 2))
    Q = Foreign((rng.normal(size=(2, 80)) ** 5).astype(dtype), lambda x: x.T[::-2])
    model = KernelDensity(0.5, method="direct").fit(Foreign(X))
    assert_logs_close(model.logpdf(Q).copy_to_host(), kde.logpdf(X, Q.host, 0.5), 1e-6)


def test_the_scatter_with_blocks_of_full_size(rng, gpu):
    gpu.limit(threads=128)
    X = rng.normal(size=(size(70), 16))
    np.testing.assert_allclose(moments(X, None).scatter[0], mean_and_scatter(X)[1], atol=1e-10)


@pytest.mark.parametrize("degree", [0, 1])
def test_kernel_regression(rng, degree):
    X, Q = rng.normal(size=(size(40), 2)), rng.normal(size=(size(5), 2))
    Y = np.c_[np.sin(X[:, 0]), X[:, 1] ** 2]
    model = fastmlsp.KernelRegression(0.7, degree).fit(Foreign(X), Foreign(Y))
    actual = model.predict(Foreign(Q)).copy_to_host()
    np.testing.assert_allclose(actual, kernel_regression(X, Y, Q, 0.7, degree), atol=1e-6)


@pytest.mark.parametrize("name", ["LeastSquares", "LeastSquaresClassifier", "LogisticRegression"])
def test_linear_models(rng, name):
    X, y = rng.normal(size=(size(30), 2)), rng.integers(0, 2, size(30))
    model, expected = (getattr(fastmlsp, name)().fit(x, y) for x in (Foreign(X), X))
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-10)
    np.testing.assert_allclose(model.predict(Foreign(X)).copy_to_host(), expected.predict(X))
    assert model.score(Foreign(X), Foreign(y)) == pytest.approx(expected.score(X, y))


def test_a_kde_classifier(rng, gpu):
    X, y = rng.normal(size=(size(16), 2)), np.arange(size(16)) % 2
    model = BayesClassifier(KernelDensity(0.7)).fit(Foreign(X), Foreign(y))
    logs = np.column_stack([kde.logpdf(X[y == k], X[:4], 0.7) for k in (0, 1)])
    with fastmlsp.config(device="cpu"):
        posteriors = model.predict_proba(Foreign(X[:4])).copy_to_host()
    assert gpu.variants
    np.testing.assert_allclose(posteriors, scipy.special.softmax(logs, axis=1), rtol=3e-6)


@pytest.mark.parametrize(("columns", "on_gpu"), [(1, False), (8, True)])
def test_auto_keeps_the_linear_time_path_where_it_wins(rng, monkeypatch, columns, on_gpu):
    from fastmlsp._compute import kernel_sum
    from fastmlsp._compute.cuda.direct import DeviceSum

    def stop(name):
        return lambda *_: (_ for _ in ()).throw(InterruptedError(name))

    monkeypatch.setattr(DeviceSum, "log_sums", stop("pairs"))
    monkeypatch.setattr(kernel_sum, "survey", stop("grid"))
    X = rng.normal(size=(200_000, columns))
    with pytest.raises(InterruptedError, match="pairs" if on_gpu else "grid"):
        KernelDensity(0.2).fit(X).logpdf(X)
    with pytest.raises(InterruptedError, match="pairs"):
        KernelDensity(0.2).fit(X).logpdf(X[:100])


@pytest.mark.parametrize(("spread", "skips"), [(0, False), (2, True)])
def test_local_moments_near_and_far(rng, spread, skips):
    from fastmlsp._compute.cuda.local import local_moments

    X, weights = rng.normal(size=(size(13), 2)), rng.uniform(0.1, 1, size(13))
    values = np.column_stack([X, np.sin(X[:, 0]) + 1e6])
    Q = np.vstack([X[:3], [[25.0, 3], [-1e3, 40], [1e7, 1e7], [np.nan, 0]]])
    skip = np.arange(len(Q)) if skips else None
    logs, means, covariances = local_moments(cloud_of(X, weights, 0.6), values, spread, Q, skip, 0)
    assert np.isnan(logs[-1]) and np.isnan(means[-1]).all()
    for row, q in enumerate(Q[:-1].astype(np.longdouble)):
        terms = np.log(weights) - (((X - q) / 0.6) ** 2).sum(axis=1) / 2
        if skips:
            terms[row] = -np.inf
        shares, origin = np.exp(terms - terms.max()), values[terms.argmax()]
        mean, scatter = mean_and_scatter(values - origin, shares / shares.sum())
        assert_logs_close(logs[row], float(terms.max() + np.log(shares.sum())))
        np.testing.assert_allclose(means[row], origin + mean, rtol=1e-11)
        slack = 1e-300 + 1e-12 * np.abs(scatter).max()
        np.testing.assert_allclose(covariances[row], scatter[:spread], rtol=1e-8, atol=slack)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("bins", [37, 20_000, [-np.inf, -1, 0.1, 0.1, 0.7, 3]])
def test_counts_equal_numpys_on_and_beside_the_edges(rng, dtype, bins):
    edges = np.histogram_bin_edges(np.zeros(1, dtype), bins, (-0.3, 1.9)).astype(dtype)
    some = np.append(rng.choice(edges, size(30)), edges[[0, -1]])
    x = np.concatenate([some, *(np.nextafter(some, dtype(end)) for end in (-9, 9)), some / 3])
    x[:2] = np.nan, np.inf
    np.testing.assert_equal(
        fastmlsp.histogram(x, bins, (-0.3, 1.9)), np.histogram(x, bins, (-0.3, 1.9))
    )


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:, ::2]])
def test_histogram_of_any_layout_on_the_gpu(rng, gpu, view):
    a = Foreign(rng.integers(-50, 50, (size(6), 3, 4)), view)
    weights = Foreign(rng.integers(0, 2**55 // size(1), (size(6), 3, 4)), view)
    gpu.limit(chunk_bytes=8 * size(40))
    counts, edges = fastmlsp.histogram(a, 7, weights=weights)
    expected = np.histogram(a.host, 7)[1]
    exact = np.zeros(7, np.int64)
    np.add.at(exact, np.digitize(a.host, expected[1:-1]), weights.host)
    np.testing.assert_equal([counts.copy_to_host(), edges.copy_to_host()], [exact, expected])


def test_histograms_of_several_dimensions(rng):
    X = np.round(rng.normal(size=(size(50), 3)), 1)
    counts, _ = fastmlsp.histogramdd(Foreign(X), (3, 4, 5))
    np.testing.assert_equal(counts.copy_to_host(), np.histogramdd(X, (3, 4, 5))[0])
    counts = fastmlsp.histogramdd([Foreign(x) for x in X.T[:2]], 4, [(-1, 1)] * 2)[0]
    np.testing.assert_equal(counts.copy_to_host(), np.histogram2d(*X.T[:2], 4, [(-1, 1)] * 2)[0])


def test_a_weighted_histogram_estimator(rng):
    x, weights = rng.normal(size=size(60)), rng.random(size(60))
    model = Histogram(5, (-1, 1)).fit(Foreign(x), sample_weight=Foreign(weights))
    for found, power in [(model.counts_, 1), (model.variances(), 2)]:
        np.testing.assert_allclose(found, np.histogram(x, 5, (-1, 1), weights=weights**power)[0])
    assert model.n_outside_ == pytest.approx(weights[np.abs(x) > 1].sum())
    assert model.cdf(-1.0) == pytest.approx(weights[x < -1].sum() / weights.sum())


def test_a_histogram_names_a_row_that_is_not_finite():
    x = np.zeros(5000)
    x[4321] = np.inf
    with pytest.raises(ValueError, match="infinity in row 4321"):
        Histogram(5, (-1, 1)).fit(Foreign(x))


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.bool_])
def test_extremes_keep_their_type(rng, dtype):
    x = (rng.integers(0, 9, size(40)) + (2**60 if dtype is np.int64 else 0)).astype(dtype)
    low, high = extremes(wrap(Foreign(x)))
    assert (low, high, low.dtype) == (x.min(), x.max(), dtype)


def test_extremes_notice_nan():
    assert np.isnan(extremes(wrap(Foreign(np.array([1.0, 2, np.nan, 0]))))).all()


@pytest.mark.parametrize(
    ("columns", "order", "diagonal", "weighted", "groups"),
    [
        (1, "C", False, False, 1),
        (3, "F", False, True, 1),
        (7, "C", False, True, 3),
        (11, "F", False, False, 1),
        (11, "C", True, True, 3),
        *([] if SIMULATED else [(16, "F", False, False, 1), (150, "C", False, True, 2)]),
    ],
)
def test_moments_far_from_the_origin(rng, columns, order, diagonal, weighted, groups):
    count = size(45)
    X = rng.normal(size=(count, columns)) + 1e9
    weights, codes = rng.random(count) if weighted else None, 2 * rng.integers(0, groups, count)
    rows = Foreign(X) if order == "C" else Foreign(X.T, np.transpose)
    labels = Labels(codes + 5, 5, 2 * groups) if groups > 1 else None
    found = moments(wrap(rows), weights, labels, diagonal=diagonal)
    assert not found.weight[1::2].any()
    for group in range(0, 2 * groups, 2):
        own = codes == group
        shares = weights[own] if weighted else np.ones(own.sum())
        mean, scatter = mean_and_scatter(X[own] - 1e9, shares)
        assert found.weight[group] == pytest.approx(shares.sum(), rel=1e-14)
        np.testing.assert_allclose(
            (found.mean[group, 0] - 1e9) + found.mean[group, 1], mean, atol=1e-14
        )
        expected = scatter.diagonal()[None] if diagonal else scatter
        np.testing.assert_allclose(found.scatter[group], expected, rtol=0, atol=1e-14 * count)


def test_moments_of_host_chunks_with_a_constant_column(rng, gpu):
    X = np.column_stack([rng.normal(size=size(50)), np.full(size(50), 0.1)]).astype(np.float32)
    gpu.limit(chunk_bytes=1 << 20 if not SIMULATED else 320)
    model = Moments().fit(X)
    np.testing.assert_allclose(model.scatter_, mean_and_scatter(X)[1], rtol=1e-13)
    assert model.mean_[1] == X[0, 1]


def test_moments_sum_again_when_the_guessed_centre_is_poor(rng):
    X, weights = rng.normal(size=(size(20), 1)), np.ones(size(20))
    X[0], weights[0] = 1e12, 1e-40
    scatter = mean_and_scatter(X[::-1], weights[::-1])[1]
    np.testing.assert_allclose(moments(X, weights).scatter[0], scatter, rtol=1e-13)


def test_rows_that_are_not_finite_are_refused_or_omitted(rng):
    X = rng.normal(size=(200, 2))
    X[101, 1] = np.nan
    with pytest.raises(NonFiniteError):
        moments(X, None)
    model = Gaussian(nan_policy="omit").fit(Foreign(X))
    np.testing.assert_allclose(model.mean_, np.delete(X, 101, axis=0).mean(axis=0))


def test_cov_and_gaussian_kde_take_arrays_on_the_gpu(rng):
    X = rng.normal(size=(2, size(20)))
    np.testing.assert_allclose(fastmlsp.cov(Foreign(X)).copy_to_host(), np.cov(X))
    densities = fastmlsp.gaussian_kde(Foreign(X))(Foreign(X[:, :3])).copy_to_host()
    np.testing.assert_allclose(densities, scipy.stats.gaussian_kde(X)(X[:, :3]), rtol=1e-11)


@pytest.mark.parametrize(
    "key",
    [np.s_[1], np.s_[::-2], np.s_[:, 2], np.s_[1:3, None, -1], np.s_[2, 1], np.s_[4:], [0, 2]],
)
def test_the_wrapper_indexes_as_numpy_does(key):
    original = Foreign(np.arange(24.0).reshape(4, 6), lambda x: x[:, ::-2])
    assert is_on_device(original) and not is_on_device(original.host)
    np.testing.assert_array_equal(to_host(wrap(original)[key]), original.host[key], strict=True)


@pytest.mark.skipif(not SIMULATED, reason="it passes host memory off as the GPU's")
def test_dlpack_exporters_are_told_our_stream():
    host, streams = np.arange(12.0).reshape(3, 4)[::-1, 1:], []

    class Exporter:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, stream, **options):
            streams.append(stream)
            return host.__dlpack__(**options)

    np.testing.assert_array_equal(to_host(Exporter()), host)
    assert streams == [1]


@pytest.mark.skipif(SIMULATED, reason="these libraries need a real GPU")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_results_come_in_the_callers_library_after_its_stream(rng, library):
    xp, X = pytest.importorskip(library), rng.normal(size=(3000, 2))
    torch = library == "torch"
    with xp.cuda.stream(xp.cuda.Stream()) if torch else xp.cuda.Stream(non_blocking=True):
        rows = xp.as_tensor(X, device="cuda") if torch else xp.asarray(X)
        for _ in range(500):  # Work that is still queued when the fit starts.
            rows = -rows
        logs = KernelDensity(0.5, method="direct").fit(rows).logpdf(rows)
        assert type(logs) is type(rows)
        assert_logs_close(logs[:20].tolist(), kde.logpdf(X, X[:20], 0.5), 1e-6)
