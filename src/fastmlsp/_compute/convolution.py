"""Gaussian sums on a grid: from a mesh, and where those are faint, from the samples nearby."""

import math

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.mesh import Mesh
from fastmlsp._compute.pair_sum import PairSum
from fastmlsp._compute.pairwise import Extras
from fastmlsp._compute.raster import Raster, points_of
from fastmlsp._compute.rim import rows_near
from fastmlsp._compute.views import pick
from fastmlsp._compute.windows import TRUSTED

_TRUSTED = (2 * TRUSTED, 1.4 * TRUSTED, TRUSTED)
_SET_UP = 2e5
_SAVED_IN_TAILS = {1: 0.0, 2: 6e5}  # Nanoseconds, by a finer mesh, however few the samples.


def mesh_that_pays(cloud: Cloud, raster: Raster, tolerance: float, rival: float) -> Mesh | None:
    """A finer mesh holds farther into the tails, so take the finest that adds little to the cost."""
    if cloud.columns > 2 or rival < _SET_UP + cloud.size * cloud.columns:
        return None
    with np.errstate(all="ignore"):
        extent = cloud.centred_on(raster.corner).whitened_extent()
        for trusted in _TRUSTED:
            mesh = Mesh(cloud, raster, tolerance, extent, trusted)
            spreading = mesh.sample_cost * cloud.size
            if mesh.smoothing_cost < 0.6 * spreading + _SAVED_IN_TAILS[cloud.columns]:
                break
    return mesh if _SET_UP + spreading + mesh.smoothing_cost < rival else None


def convolved(mesh: Mesh, queries: Floats, extras: Extras, pair_tolerance: float) -> Floats:
    """The log-sums at queries that are points of the mesh's grid."""
    cloud, raster, sums = mesh.cloud, mesh.raster, mesh.sums()
    is_faint, logs = (sums < mesh.least).reshape(-1), raster.logs_of(sums)
    faint = np.flatnonzero(raster.at_queries(is_faint))
    if extras.floor is not None:
        is_excused = extras.floor[faint] > math.log(mesh.least)
        logs[faint] = np.fmax(logs[faint], -math.inf)  # The mesh's error can make a sum negative.
        faint = faint[~is_excused]
    if len(faint):
        some = pick(queries, faint)
        points = queries if len(queries) == sums.size else points_of(raster.axes)
        every = pick(points, np.flatnonzero(is_faint))
        fall = math.log(cloud.total / (mesh.least * pair_tolerance / 10))
        rim = cloud.subset(rows_near(cloud, raster, mesh.extent, every, fall))
        logs[faint] = PairSum(rim, pair_tolerance * 0.8).log_sums(some, extras.of(faint))
    return logs
