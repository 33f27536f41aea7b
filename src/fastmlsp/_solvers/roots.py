"""Many roots at once. SciPy's `find_root` is the same method, but takes 2 ms over a single one."""

from collections.abc import Callable

import numpy as np

from fastmlsp._checks import Floats, Indices


def bracketed_roots(
    function: Callable[[Floats, Indices], Floats], ends: Floats, least_step: float, residual: float
) -> Floats:
    """Chandrupatla's method (1997), between the two rows of `ends`.

    `function` gets some points and which root each is for. Where its sign does not change between
    the ends, the root is the end at which it is smaller.
    """
    roots, which = np.empty(ends.shape[1]), np.arange(ends.shape[1])
    # The newest point, the other end of the bracket, and the point that the newest replaced.
    with np.errstate(all="ignore"):
        a, b = ends = np.where(np.isfinite(ends[1] - ends[0]), ends, np.nan)
    fa, fb = function(ends.ravel(), np.tile(which, 2)).reshape(2, -1)
    c, fc = a, fa  # No parabola goes through these, so the first step bisects.
    while True:
        best = np.where(np.abs(fa) < np.abs(fb), a, b)
        with np.errstate(all="ignore"):
            margin = (4 * np.spacing(np.abs(best)) + least_step) / np.abs(b - a) / 2
            goes_on = (
                (margin < 0.5) & (np.minimum(np.abs(fa), np.abs(fb)) > residual) & (fa * fb < 0)
            )
            along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
            is_smooth = (rise**2 < along) & ((1 - rise) ** 2 < 1 - along)
            quadratic = fa / (fc - fb) * ((c - a) / (b - a) * fb / (fc - fa) - fc / (fb - fa))
            step = np.minimum(np.maximum(np.where(is_smooth, quadratic, 0.5), margin), 1 - margin)
        if not goes_on.all():
            roots[which] = best
            which, a, b, fa, fb, step = (x[goes_on] for x in (which, a, b, fa, fb, step))
        if not len(which):
            return roots
        x = a + step * (b - a)
        fx = function(x, which)
        is_like_a = (fx < 0) == (fa < 0)
        b, fb, c, fc = np.where(is_like_a, [b, fb, a, fa], [a, fa, b, fb])
        a, fa = x, fx
