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
    blunt: Floats  # The same, but with any scale that is held as wide as if x told nothing.
    regressors: int  # Where they begin in the table.
    basis: Basis
    starts: Floats  # Shaped (start, coefficient). Later ones are tried while the fit is in doubt,
    thorough: bool  # or else always.
    # Unless empty, the coefficient that takes each one's place if a mixture's labels are exchanged,
    # and its factor. The first coefficient must be below its partner.
    swap: Ints
    flip: Floats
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


class Request(NamedTuple):
    """What to compute. An empty array means that its input or output is not used."""

    targets: Floats
    mode: int
    given: Floats
    skip: Ints  # For each target, a row to leave out.
    chosen: Ints  # The coefficients whose inverse Hessian, covariance and projections are wanted.
    robust: bool
    buckets: Ints
    signs: Floats
    run: int  # So many targets follow on from each other before one starts from scratch.
    stop: Ints  # Set to 1 from outside to end early.


class Point(NamedTuple):
    """Coefficients, with the objective's gradient and the lower half of its negated Hessian."""

    coef: Floats
    gradient: Floats
    information: Floats


class Workspace(NamedTuple):
    """One thread's scratch space."""

    window: Window
    size: Ints  # How many of the window's rows are in use,
    n_eff: Floats  # and the sum of their weights.
    origin: Floats
    base: Floats  # The model's, or its blunt one.
    data: Floats
    design: Floats
    slots: Floats  # The row function's buffer, for a chunk of rows. The next three are its outputs.
    values: Floats
    scores: Floats
    hessians: Floats  # Their lower halves.
    variances: Floats  # For each row of the chunk, the lower half of X H⁻¹ Xᵀ,
    system: Floats  # and I less its hat matrix.
    line: Floats  # Spare, as long as a chunk.
    prior_slots: Floats
    here: Point
    trial: Point
    step: Floats
    spare: Floats  # As long as a step.
    best: Floats  # The best maximum from any start so far.
    free: Mask
    moving: Mask
    factor: Floats  # Cholesky's, of the information.
    triangle: Floats  # The design as given is the working design times this.
    inverse: Floats
    bread: Floats  # From the working gradient to the chosen coefficients.
    meat: Floats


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
    return Last(np.full(1, -1), np.zeros(1), shift, stretch, *np.zeros((4, model.unit.size)))


def make_slots(model: Model) -> Floats:
    """Allocate the row function's inputs and outputs, and a last slot that stays 1."""
    k = model.base.size
    slots = aligned(k + model.columns + 1 + k + k * (k + 1) // 2 + 1, CHUNK)
    slots[-1] = 1.0
    return slots


def make_workspace(space: Space, model: Model, room: int) -> Workspace:
    """Allocate for windows of up to `room` rows."""
    count, k = model.unit.size, model.base.size
    slots = make_slots(model)
    outputs = slots[k + model.columns : -1]
    return Workspace(
        window=make_window(space, room),
        size=np.zeros(1, np.int64),
        n_eff=np.zeros(1),
        origin=np.zeros(1),
        base=model.base.copy(),
        data=aligned(len(model.table), room),
        design=aligned(count, room),
        slots=slots,
        values=outputs[0],
        scores=outputs[1 : 1 + k],
        hessians=outputs[1 + k :],
        variances=aligned(k * (k + 1) // 2, CHUNK),
        system=aligned(k * k, CHUNK).reshape(k, k, -1),
        line=aligned(1, CHUNK)[0],
        prior_slots=aligned(5, CHUNK),
        here=Point(np.empty(count), np.empty(count), np.empty((count, count))),
        trial=Point(np.empty(count), np.empty(count), np.empty((count, count))),
        step=np.empty(count),
        spare=np.empty(count),
        best=np.empty(count),
        free=np.empty(count, np.bool_),
        moving=np.empty(count, np.bool_),
        **{m: np.empty((count, count)) for m in ("factor", "triangle", "inverse", "bread", "meat")},
    )
