"""Names written on the curves themselves, placed anew at each drawing so that none collide."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from locallik_pm.base.arrays import Floats

# In units of the font's size: a line's height, a character's width, and the gap after a curve.
HEIGHT, WIDTH, GAP = 1.25, 0.65, 0.4
CLEAR = 0.8  # From the axis to the middle of a label: half its height, and a gap.
PLACES = 60  # Along the curves, at which a column of labels is tried.


def label_curves(ax: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    """Write each name in its line's colour: at the right end, or where the lines run apart."""
    from matplotlib.patheffects import withStroke

    drawn = [k for k, line in enumerate(lines) if np.isfinite(line.get_ydata()).any()]
    column = _Column(ax, [lines[k] for k in drawn])
    for position, k in enumerate(drawn):
        text = ax.annotate(
            names[k],
            (0, 0),
            xycoords=partial(column.origin, position),
            color=lines[k].get_color(),
            fontsize="small",
            va="center_baseline",
            annotation_clip=False,
            path_effects=[withStroke(linewidth=3.5, foreground=ax.get_facecolor())],
        )
        column.texts.append(text)


class _Column:
    """The labels of lines with one x. It works in pixels, so any scale, limits and size suit it."""

    def __init__(self, ax: Any, lines: Sequence[Any]) -> None:
        self.ax, self.lines = ax, lines
        self.texts: list[Any] = []

    def origin(self, position: int, renderer: Any) -> Any:
        """Return the move to where a label begins."""
        from matplotlib.transforms import Affine2D

        x, heights = self._place(renderer.points_to_pixels(self.texts[0].get_fontsize()))
        return Affine2D().translate(x, heights[position])

    def _place(self, size: float) -> tuple[float, Floats]:
        room = HEIGHT * size
        box = self.ax.bbox.padded(0, -CLEAR * size)
        pixels = np.array([self.ax.transData.transform(line.get_xydata()) for line in self.lines])
        x = np.fmax.reduce(pixels[..., 0])
        seen = np.isfinite(pixels[..., 1]).any(axis=0) & (box.x0 <= x) & (x <= box.x1)
        if not seen.any():
            return box.x1, _spread(np.full(len(pixels), box.y1), room, box)
        order = np.flatnonzero(seen)[x[seen].argsort()]
        x, heights = x[order], np.nan_to_num(pixels[:, order, 1], nan=box.y1 + 2 * room)
        width = WIDTH * size * max(len(text.get_text()) for text in self.texts)
        if _clearance(heights[:, -1:], box)[0] < room and np.ptp(x) > 2 * width:
            tried = np.linspace(x[0] + width, x[-1] - width, PLACES)
            left, middle, right = (
                np.array([np.interp(tried + shift, x, line) for line in heights])
                for shift in (-width / 2, 0, width / 2)
            )
            # A steep neighbour would run through a level label.
            clear = _clearance(middle, box) - abs(right - left).max(axis=0) / 2
            if clear.max() >= room:
                return tried[clear.argmax()] - width / 2, middle[:, clear.argmax()]
        return x[-1] + GAP * size, _spread(heights[:, -1], room, box)


def _clearance(heights: Floats, box: Any) -> Floats:
    """Return the least gap between the lines at each place, or 0 if one is outside the axes."""
    gaps = np.diff(np.sort(heights, axis=0), axis=0).min(axis=0, initial=box.height)
    return gaps * ((box.y0 <= heights) & (heights <= box.y1)).all(axis=0)


def _spread(heights: Floats, room: float, box: Any) -> Floats:
    """Return the nearest heights that keep their order, `room` apart and within the axes."""
    order, stack = heights.argsort(stable=True), room * np.arange(heights.size)
    bases = isotonic_regression(heights[order].clip(box.y0, box.y1) - stack).x
    return (np.minimum(bases, box.y1 - stack[-1]).clip(box.y0) + stack)[order.argsort()]
