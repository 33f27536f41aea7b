"""Normal equations in double-double: summing, merging and solving them.

A *table* of p columns has shape (2, p + 1, p + 1). Entry (0, 0) is the weight, the rest of row 0
is the mean, and the block from (1, 1) on is the scatter. The rest of column 0 is unused.
"""

from typing import Any

from fastmlsp._kernels.doubled import (
    Doubled,
    add,
    add_multiple,
    divide,
    divide_row,
    entry,
    multiply,
    negative,
    row,
    square_root,
)
from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.host import HAS_FMA, LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import column, load, load_first, store
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.scatter import TILE_ROWS
from fastmlsp._kernels.tile import full, lanewise, mul_add


@lanewise
def _exact_product(a: Register, b: Register) -> Any:
    product = a * b
    return product, a.product_error(b, product)


@lanewise
def _twice_root(x: Register) -> Register:
    return x.sqrt() * 2.0


@lanewise
def _add_biased(high: Register, low: Register, a: Register, a_low: Any, b: Register) -> Any:
    """Add (a + a_low) b. A bias keeps `high` within a factor of two, so its step is exact."""
    if a_low is not None:
        low = a_low.mul_add(b, low)
    if HAS_FMA:
        total = a.mul_add(b, high)
        return total, low + a.product_error(b, total - high)
    product = a * b
    total = high + product
    return total, low + ((product + (high - total)) + a.product_error(b, product))


@lanewise
def _add_pairs(high: Register, low: Register, more_high: Register, more_low: Register) -> Any:
    total, error = two_sum(high, more_high)
    return two_sum(total, error + (low + more_low))


@kernel
def add_exact_products(
    rows: Any, weights: Any, frame: Any, centred: Any, weighted: Any, weighted_low: Any,
    spare: Any, sums: Any,
) -> None:  # fmt: skip
    """Add Σ w z zᵀ to the lower triangle of `sums`, for z = (rows - frame[0]) * frame[1].

    Neither step to z may round. `centred`, `weighted` and `weighted_low` buffer a block of rows;
    without weights the second is the first and the third is None.
    """
    (count, columns), (block, padded) = rows.shape, centred.shape
    like, shape, bounds = full(0.0, 1, 1), full(0.0, TILE_ROWS, 1), frame[2]
    for start in range(0, count, block):
        lines = min(block, count - start)
        for j in range(0, padded, LANES):
            squares, centre, scale = like, load(frame, (0, j), like), load(frame, (1, j), like)
            for line in range(lines):
                z = (load_first(rows, (start + line, j), columns - j) - centre) * scale
                store(centred, (line, j), z)
                if weights is not None:
                    product, error = _exact_product(z, weights[start + line])
                    store(weighted, (line, j), product)
                    store(weighted_low, (line, j), error)
                squares = mul_add(z, load(weighted, (line, j), like), squares)
            store(bounds, j, _twice_root(squares))
        for i in range(0, padded, TILE_ROWS):
            for j in range(0, i + TILE_ROWS, LANES):
                # By Cauchy and Schwarz, no partial sum exceeds a quarter of this.
                bias = column(bounds, i, shape) * load(bounds, j, shape)
                high, low = bias, shape
                for line in range(lines):
                    high, low = _add_biased(
                        high, low, column(weighted, (line, i), shape),
                        column(weighted_low, (line, i), shape), load(centred, (line, j), shape),
                    )  # fmt: skip
                store(spare, (0, 0, 0), high - bias)
                store(spare, (1, 0, 0), low)
                for k in range(TILE_ROWS):
                    total, rest = _add_pairs(
                        load(sums, (0, i + k, j), like), load(sums, (1, i + k, j), like),
                        load(spare, (0, k, 0), like), load(spare, (1, k, 0), like),
                    )  # fmt: skip
                    store(sums, (0, i + k, j), total)
                    store(sums, (1, i + k, j), rest)


@inline
def _add_outer(table: Any, factor: Doubled, vector: Any) -> None:
    """Add factor v vᵀ to the scatter, for a row v."""
    for i in range(len(vector[0])):
        add_multiple(row(table, i + 1, 1), multiply(factor, (vector[0][i], vector[1][i])), vector)


@kernel
def centre_sums(sums: Any, centre: Any, table: Any) -> None:
    """Fill `table` from the lower triangle of the sums of products of (1, z - centre)."""
    for part in range(2):
        for i in range(len(centre)):
            for j in range(i + 1):
                table[part, i, j] = table[part, j, i] = sums[part, i, j]
    divide_row(row(table, 0, 1), entry(table, 0, 0))
    _add_outer(table, negative(entry(table, 0, 0)), row(table, 0, 1))
    for j in range(1, len(centre)):
        table[0, 0, j], table[1, 0, j] = add(entry(table, 0, j), (centre[j], 0.0))


@kernel
def uncentre(table: Any) -> None:
    """Take the scatter about zero, which becomes the mean."""
    _add_outer(table, entry(table, 0, 0), row(table, 0, 1))
    for j in range(1, table.shape[1]):
        table[0, 0, j] = table[1, 0, j] = 0.0


@inline
def _add_scatter(out: Any, table: Any, scale: float) -> Doubled:
    for i in range(1, out.shape[1]):
        add_multiple(row(out, i, 1), (scale, 0.0), row(table, i, 1))
    return multiply(entry(table, 0, 0), (scale, 0.0))


@kernel
def merge_tables(
    first: Any, first_scale: float, second: Any, second_scale: float, out: Any
) -> None:
    """Fill the zeros `out` with the sum of two tables, whose weights are scaled."""
    ours, theirs = _add_scatter(out, first, first_scale), _add_scatter(out, second, second_scale)
    total = add(ours, theirs)
    out[0, 0, 0], out[1, 0, 0] = total
    # Moving from the heavier mean keeps the rounding of the move small.
    heavy, light, more, less = first, second, ours, theirs
    if ours[0] < theirs[0]:
        heavy, light, more, less = second, first, theirs, ours
    share, gap = divide(less, total), row(out, 0, 1)
    add_multiple(gap, (1.0, 0.0), row(light, 0, 1))
    add_multiple(gap, (-1.0, 0.0), row(heavy, 0, 1))
    _add_outer(out, multiply(share, more), gap)
    for j in range(1, out.shape[1]):
        out[0, 0, j], out[1, 0, j] = add(entry(heavy, 0, j), multiply(share, entry(out, 0, j)))


@kernel
def pivoted_cholesky(
    table: Any, penalties: Any, floors: Any, left: Any, pivots: Any, factor: Any
) -> int:
    """Factor the scatter plus diag(penalties), while what is left of some column tops its floor.

    Rows 1 and on of `factor`, which starts as zeros, get Rᵀ R's R with its columns in place.
    `left` (2, 1, p + 1) gets the squares that the pivots leave unexplained. Return the rank plus 1.
    """
    size = table.shape[1]
    for j in range(1, size):
        left[0, 0, j], left[1, 0, j] = add(entry(table, j, j), (penalties[j], 0.0))
    for step in range(1, len(pivots)):
        pivot, best = 0, 1.0
        for j in range(1, size):
            if left[0, 0, j] / floors[j] > best:
                pivot, best = j, left[0, 0, j] / floors[j]
        if not pivot:
            return step
        pivots[step], root, new = pivot, square_root(entry(left, 0, pivot)), row(factor, step, 1)
        add_multiple(new, (1.0, 0.0), row(table, pivot, 1))
        for earlier in range(1, step):
            add_multiple(new, negative(entry(factor, earlier, pivot)), row(factor, earlier, 1))
        divide_row(new, root)
        for done in pivots[: step + 1]:
            factor[0, step, done] = factor[1, step, done] = 0.0
            left[0, 0, done] = left[1, 0, done] = 0.0
        for j in range(1, size):
            value = entry(factor, step, j)
            left[0, 0, j], left[1, 0, j] = add(entry(left, 0, j), multiply(negative(value), value))
        factor[0, step, pivot], factor[1, step, pivot] = root
    return len(pivots)


@kernel
def back_substitute(triangle: Any, sides: Any) -> None:
    """Replace `sides` by the solution of an upper triangular system."""
    for i in range(triangle.shape[1] - 1, -1, -1):
        divide_row(row(sides, i, 0), entry(triangle, i, i))
        for above in range(i):
            add_multiple(
                row(sides, above, 0), negative(entry(triangle, above, i)), row(sides, i, 0)
            )
