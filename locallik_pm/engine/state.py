"""The records that compiled code passes around."""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.compiled.jit import CHUNK
from locallik_pm.compiled.vectors import aligned
from locallik_pm.smoothing.basis import Basis
from locallik_pm.smoothing.geometry import Space
from locallik_pm.smoothing.windows import Window, make_window


class Model(NamedTuple):
    """The likelihood of a row, and what the solver knows of each coefficient."""

    address: int  # Of the row function: (predictors, data) to (value, score, half the Hessian).
    columns: int  # How many data it takes.
    table: Floats  # Those data, then the offsets and the regressors.
    offset: Ints  # For each predictor, its offset's place in the table, or -1.
    base: Floats  # For each predictor, a constant that is added.
    regressors: int  # Where they begin in the table.
    basis: Basis
    start: Floats
    unit: Floats  # A moderate change in each coefficient.
    norm: Floats  # The typical size of its column.
    capped: Mask  # Whether a step of many units is too far to try.
    stage: Ints  # When a fit from scratch first lets it move.
    group: Ints  # Its parameter; natural parameters form one group.
    constrained: bool
    warm_rows: float  # How large a window must be for a neighbour's fit to be a safe start.


class Penalty(NamedTuple):
    """The prior and the ridge, with an entry per coefficient."""

    address: int  # Of the row function from (coefficient, predictor); 0 without a prior.
    present: Mask
    ridge: Floats
    lower: Floats
    upper: Floats
    kink: Floats
    jump: Floats
    home: Floats


class Point(NamedTuple):
    """Coefficients, with the objective's gradient and the lower half of its negated Hessian."""

    coef: Floats
    gradient: Floats
    curvature: Floats


class Workspace(NamedTuple):
    """One thread's scratch space."""

    window: Window
    data: Floats
    design: Floats
    slots: Floats  # The row function's buffer.
    lines: Floats  # Spare vectors as long as a slot.
    prior_slots: Floats
    here: Point
    trial: Point
    step: Floats
    free: Mask
    moving: Mask
    factor: Floats
    triangle: Floats  # The design as given is the working design times this.
    inverse: Floats
    meat: Floats
    mapped: Floats


class Last(NamedTuple):
    """The previous target's fit, and room to move it to the next."""

    target: Ints  # Its number, or -1.
    radius: Floats  # In the space's metric.
    shift: Floats
    stretch: Floats
    start: Floats
    moved: Floats  # The previous fit, written around this target.
    trend: Floats  # On a line, how the fit departed from that, for each unit of shift.
    bend: Floats  # And how that changed.


def make_last(space: Space, model: Model) -> Last:
    """Allocate for a run that has not begun."""
    shift, stretch = np.empty((2, space.metric.size))
    return Last(np.full(1, -1), np.zeros(1), shift, stretch, *np.zeros((4, model.start.size)))


def make_workspace(space: Space, model: Model, room: int) -> Workspace:
    """Allocate for windows of up to `room` rows."""
    count, predictors = model.start.size, model.base.size
    pairs = predictors * (predictors + 1) // 2
    return Workspace(
        make_window(space, room),
        aligned(len(model.table), room),
        aligned(count, room),
        aligned(2 * predictors + model.columns + 1 + pairs, CHUNK),
        aligned(2 + 2 * predictors * predictors, CHUNK),
        aligned(5, CHUNK),
        Point(np.empty(count), np.empty(count), np.empty((count, count))),
        Point(np.empty(count), np.empty(count), np.empty((count, count))),
        np.empty(count),
        np.empty(count, np.bool_),
        np.empty(count, np.bool_),
        np.empty((count, count)),
        np.empty((count, count)),
        np.empty((count, count)),
        np.empty((count, count)),
        np.empty((count, count)),
    )
