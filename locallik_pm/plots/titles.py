"""Room for a title of the user's, above a legend that stands on the axes."""

from functools import partial
from typing import Any

NAME = "_beneath_title"


def lift_title(ax: Any) -> None:
    """Keep any title, set now or later, clear of the legend.

    Matplotlib raises a title over child axes but not over a legend, so unseen ones cover it.
    """
    if not any(child.get_label() == NAME for child in ax.child_axes):
        cover = ax.inset_axes((0, 0, 1, 1), label=NAME, visible=False)
        cover.set_axes_locator(partial(_over_legend, ax))


def _over_legend(ax: Any, _: Any, renderer: Any) -> Any:
    legend = ax.get_legend()
    box = legend.get_window_extent(renderer) if legend and legend.get_visible() else ax.bbox
    return box.transformed(ax.figure.transSubfigure.inverted())
