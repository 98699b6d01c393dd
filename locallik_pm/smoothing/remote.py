"""Which rows lie far from the rest, and which targets lie far from them all."""

import numpy as np

from locallik_pm.base.arrays import Floats, Mask, thinned

ISOLATION, TYPICAL_GAPS = 0.25, 5.0  # The least gap: in interquartile ranges; in median gaps.
FEWEST_ROWS = 20  # Fewer say too little of a typical gap.
ON_FACE = 1e-9  # Rounding must not put a row outside its own hull.
# A gap is wide for the range or the quartiles, and for the usual spacing: chance gives about 5.
GAP_IN_RANGE, GAP_IN_QUARTILES, GAP_IN_SPACINGS = 0.1, 0.5, 8.0
HOLE, HOLE_IN_SPACINGS = 0.25, 4.0  # The same for the distance to a row, in several columns.
FEWEST_SPACED = 4  # Values that show a usual spacing.
RIM = 0.05  # The share of a gap, beside each end, that is still near the rows.


def isolated(points: Floats) -> Mask:
    """Tell which points, shaped (coordinate, point), lie far from all the others but one."""
    iqr = np.ptp(np.quantile(thinned(points), [0.25, 0.75], axis=1), axis=0)
    if points.shape[1] < FEWEST_ROWS or not iqr.any():
        return np.zeros(points.shape[1], bool)
    gaps = _second_nearest(points[iqr > 0] / iqr[iqr > 0, None])
    return gaps > max(ISOLATION, TYPICAL_GAPS * np.median(thinned(gaps)))


def _second_nearest(points: Floats) -> Floats:
    if len(points) == 1 and (np.diff(x := points[0]) >= 0).all():
        padded = np.r_[-np.inf, -np.inf, x, np.inf, np.inf]
        nearest = np.maximum(x - padded[1:-3], padded[3:-1] - x)
        return np.minimum(nearest, np.minimum(x - padded[:-4], padded[4:] - x))
    from scipy.spatial import KDTree

    return KDTree(points.T).query(points.T, [3])[0][:, 0]


def in_gap(x: Floats, further: Floats, targets: Floats, period: float) -> Mask:
    """Tell which targets lie well inside a gap between sorted values, and any `further`."""
    low, high = np.quantile(thinned(x), [0.25, 0.75])
    values = np.unique(np.r_[x, further, x[-1] - period, x[0] + period])
    if values.size < FEWEST_SPACED:
        return np.zeros(targets.size, bool)
    wide = min(GAP_IN_RANGE * (period or np.ptp(x)), GAP_IN_QUARTILES * (high - low) or np.inf)
    after = np.searchsorted(values, targets).clip(1, values.size - 1)
    before, after = targets - values[after - 1], values[after] - targets
    gap = before + after
    unusual = gap > max(wide, GAP_IN_SPACINGS * np.median(np.diff(values)))
    return unusual & (np.minimum(before, after) > RIM * gap)


def in_hole(rows: Floats, targets: Floats, period: Floats | None) -> Mask:
    """Tell which targets are unusually far from any row, in standard deviations of the columns."""
    from scipy.spatial import KDTree

    rows = np.unique(rows, axis=0)
    if period is not None and period.any():  # Dividing may have rounded a value up to the period.
        rows, targets = (np.where((period > 0) & (a >= period), 0.0, a) for a in (rows, targets))
    tree = KDTree(rows, boxsize=period if period is not None and period.any() else None)
    spacing = np.median(tree.query(thinned(rows.T).T, [2])[0])
    return tree.query(targets)[0] > max(HOLE * np.sqrt(rows.shape[1]), HOLE_IN_SPACINGS * spacing)


def outside_hull(rows: Floats, points: Floats) -> Mask:
    """Tell which points lie beyond the convex hull of rows that span about 0 to 1."""
    from scipy.spatial import ConvexHull, QhullError

    outside = np.zeros(len(points), bool)
    try:
        faces = ConvexHull(rows).equations
    except QhullError:  # The rows are collinear, so the ranges say all there is to say.
        return outside
    for face in faces:
        outside |= points @ face[:-1] + face[-1] > ON_FACE
    return outside


def outside_on_sphere(rows: Floats, points: Floats) -> Mask:
    """Take the hull in the gnomonic projection, where great circles are straight."""
    centre = rows.mean(axis=0)
    if not (rows @ centre > 0).all():  # The rows go most of the way round.
        return np.zeros(len(points), bool)
    plane, ahead = np.linalg.svd(centre[None])[2][1:].T, points @ centre > 0
    flat, seen = (v @ plane / (v @ centre)[:, None] for v in (rows, points[ahead]))
    low, width = flat.min(axis=0), np.maximum(np.ptp(flat, axis=0), 1e-16)
    flat, seen = (flat - low) / width, (seen - low) / width
    outside = ~ahead
    outside[ahead] = (abs(seen - 0.5) > 0.5 + ON_FACE).any(axis=1) | outside_hull(flat, seen)
    return outside
