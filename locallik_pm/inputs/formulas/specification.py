"""A formula's table and options, and the additive model that they state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from locallik_pm.additive.model import Additive, Places, Smooth
from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import choose, whole_number
from locallik_pm.families.likelihood import Block, Likelihood
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.covariates import (
    Covariates,
    highest_powers,
    read_geometry,
    read_scale,
    read_sizes,
)
from locallik_pm.inputs.dependence import read_dependence, time_among
from locallik_pm.inputs.formulas.expressions import Frame
from locallik_pm.inputs.formulas.identification import carriers_needed
from locallik_pm.inputs.formulas.reading import names_in, read_new_rows
from locallik_pm.inputs.formulas.syntax import Line, parse
from locallik_pm.inputs.formulas.terms import (
    LinearTerms,
    LocalTerm,
    carrier_of,
    local_terms,
    numbers,
)
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.specification import Specification, read_kernel, read_rows
from locallik_pm.inputs.table import Table
from locallik_pm.problems.problem import Statement
from locallik_pm.problems.terms import Given
from locallik_pm.smoothing.geometry import Geometry
from locallik_pm.smoothing.weights import Weights
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.windows import own_degree

CONSTANT = "y ~ 1"  # For a parameter without a formula.


@dataclass(frozen=True, eq=False)
class Terms:
    """One predictor's. Its columns are the `linear` ones, then one for each of the `carried`."""

    linear: LinearTerms
    local: Sequence[LocalTerm]
    carried: Sequence[int]


@dataclass(frozen=True, eq=False)
class FormulaSpecification(Specification):
    """What the user gave with a formula. x is all the columns that its right sides read.

    Attributes
    ----------
    terms : sequence of Terms
        By predictor.
    learned : dict
        As in `Frame`.
    linear, smooths : sequence
        As in `Additive`.
    """

    terms: Sequence[Terms]
    learned: dict[str, Any]
    linear: Sequence[Any]
    smooths: Sequence[Smooth]

    def anew(self, table: Table, options: Options) -> Specification:
        """Read other arguments of the same kind."""
        return specify_formula(table, options)

    @cached_property
    def additive(self) -> Additive:
        """The model."""
        return Additive(self.statement, self.linear, self.smooths)

    @property
    def local(self) -> list[LocalTerm]:
        """The term behind each of the `smooths`."""
        return [term for own in self.terms for term in own.local]

    @property
    def is_one_picture(self) -> bool:
        """Whether the whole fit is a set of curves or one surface, or has no local term to draw."""
        count = len(self.covariates.continuous)
        is_surface = len(self.covariates.columns) == 2 and any(
            len(s.geometry.columns) == 2 for s in self.smooths
        )
        return count == 1 or is_surface or not self.smooths

    def read_targets(self, at: Any) -> tuple[Sequence[Column], Any, dict[str, Any]]:
        """Return the targets, their index, and the conditions that they hold in named columns."""
        named, table = self.options.named or {}, self.table
        named = {key: name for key, name in named.items() if key.startswith(("offset", "known["))}
        if at is None:
            columns, index = self.covariates.columns, table.index
            found = {
                key: table.values(key)
                for key in table.columns
                if key.startswith(("offset", "known["))
            }
        else:
            is_constant = not names_in(own.linear.line for own in self.terms)
            columns, data = read_new_rows(list(self.covariates.columns), at, is_constant)
            index, found = (
                data.index,
                {key: data[name] for key, name in named.items() if data.has(name)},
            )
        known = {key[6:-1]: values for key, values in found.items() if key != "offset"}
        return columns, index, {"offset": found.get("offset"), "known": known}

    def locate(self, points: Floats) -> Places:
        """Return the places of targets, given as `Covariates.points` makes them."""
        covariates = self.covariates
        continuous, codes = np.split(points, [len(covariates.continuous_names)], axis=1)
        values = dict(zip(covariates.continuous, continuous.T, strict=False))
        values |= dict(zip(covariates.categorical, codes.T, strict=True))
        columns = {
            str(c.name): replace(c, values=values[j]) for j, c in enumerate(covariates.columns)
        }
        frame = Frame(columns, len(points), "at", self.learned)
        local = [[term.place(frame) for term in own.local] for own in self.terms]
        linear = [
            _with_carriers(own.linear.matrix(frame), [places[k] for k in own.carried])
            for own, places in zip(self.terms, local, strict=True)
        ]
        lines = [own.linear.line for own in self.terms]
        return Places(linear, [place for own in local for place in own], _offsets(lines, frame))


def specify_formula(table: Table, options: Options) -> FormulaSpecification:
    """Check a formula against its data and its family."""
    covariates, (rows, used) = Covariates(table.columns["x"]), read_rows(table, options)
    likelihood, weights = rows.likelihood, rows.weights
    if read_kernel(options.kernel) == "forest":
        raise ValueError(
            'kernel="forest" takes all the columns together; use LocalLikelihood(x, y)'
        )
    if likelihood.family.penalty:
        raise ValueError(
            f"The {likelihood.family.name} family's ridge needs one window for all its "
            "coefficients, so it takes no formula; use LocalLikelihood(x, y)"
        )
    columns = {str(c.name): replace(c, values=c.values[used]) for c in covariates.columns}
    frame, lines = Frame(columns, rows.size), _lines_by_predictor(options.formula or (), likelihood)
    terms, linear, smooths = list[Terms](), list[Any](), list[Smooth]()
    for block in likelihood.blocks:
        for j in block.predictors:
            own, matrix, local = _read_predictor(
                lines[j], frame, likelihood, block, j, weights, options
            )
            terms, linear, smooths = [*terms, own], [*linear, matrix], smooths + local
    offsets = _offsets(lines, frame)
    if (offset := table.values("offset")) is not None:
        if likelihood.blocks[0].vector:
            raise ValueError(f"offset cannot be added to {likelihood.blocks[0].name}, a vector")
        offsets[0] = offsets.get(0, 0.0) + offset[used]
    geometry = Geometry.on_line(np.zeros(rows.size), weights)
    times = time_among(covariates, options.serial, table, used, weights)
    dependence = read_dependence(table, times, bool(times.columns), used, geometry)
    given = tuple(Given(*entry) for entry in offsets.items())
    statement = Statement(rows, geometry, given, dependence=dependence)
    degrees = dict.fromkeys(range(len(lines)), 0)
    plan = Plan(
        degrees, read_kernel(options.kernel), np.inf, None, None, (1.0,), False, (), 0.0, False
    )
    return FormulaSpecification(
        table, options, covariates, statement, plan, used, terms, frame.learned, linear, smooths
    )


def _lines_by_predictor(texts: Sequence[str], likelihood: Likelihood) -> list[Line]:
    first, *later = map(parse, texts)
    lines = {likelihood.blocks[0].name: first}
    for text, line in zip(texts[1:], later, strict=True):
        what = f"parameter on the left of {text!r}:"
        name = choose(" + ".join(map(str, line.left)), likelihood.family.by_name, what)
        if name in lines or name in likelihood.known:
            reason = "is known" if name in likelihood.known else "already has a formula"
            raise ValueError(f"formula has {text!r}, but {name} {reason}; leave one out")
        lines[name] = line
    return [lines.get(b.name, parse(CONSTANT)) for b in likelihood.blocks for _ in b.predictors]


def _offsets(lines: Sequence[Line], frame: Frame) -> dict[int, Any]:
    return {
        j: sum(numbers(frame, each, "as an offset") for each in line.offsets)
        for j, line in enumerate(lines)
        if line.offsets
    }


def _with_carriers(matrix: Any, places: Sequence[Any]) -> Any:
    carriers = [carrier_of(place, matrix.shape[0]) for place in places]
    return sparse.hstack([matrix, *carriers], "csr") if carriers else matrix


def _read_predictor(
    line: Line,
    frame: Frame,
    likelihood: Likelihood,
    block: Block,
    j: int,
    weights: Weights,
    options: Options,
) -> tuple[Terms, Any, list[Smooth]]:
    (linear, matrix), local, smooths = LinearTerms.learn(line, frame), local_terms(line, frame), []
    for term in local:
        place = term.place(frame)
        own = weights if term.level is None else weights.take(place.which)
        covariates = Covariates(term.columns(frame))
        try:
            settings = Options(kernel=options.kernel, **term.syntax.settings)
            geometry = read_geometry(covariates, settings, own, place.which)
            degree = (
                own_degree(likelihood, block, geometry)
                if j not in likelihood.blocks[0].predictors
                else block.degree
            )
            plan = _read_plan(covariates, geometry, settings, {j: degree}, place.by is None)
        except ValueError as error:
            raise ValueError(f"In {term.full_label}, {error}") from None
        smooths.append(Smooth(j, place, geometry, plan))
    carried = carriers_needed(linear, matrix, smooths, [term.label for term in local])
    whole = [k for k, s in enumerate(smooths) if s.place.by is None and local[k].level is None]
    carriers = {k: matrix.shape[1] + position for position, k in enumerate(carried)}
    # Where each level but one has a column of its own, the intercept is that one's.
    apart = [k for k, term in enumerate(local) if term.level is not None and k not in carriers]
    if line.has_intercept:
        carriers |= dict.fromkeys(whole or (apart if len(apart) == 1 else []), 0)
    elif whole and whole[0] in carriers:
        carriers |= dict.fromkeys(whole, carriers[whole[0]])
    smooths = [replace(smooth, carrier=carriers.get(k)) for k, smooth in enumerate(smooths)]
    matrix = _with_carriers(matrix, [smooths[k].place for k in carried])
    return Terms(linear, local, carried), matrix, smooths


def _read_plan(
    covariates: Covariates,
    geometry: Geometry,
    settings: Options,
    degrees: Mapping[int, int],
    is_plain: bool,
) -> Plan:
    if isinstance(settings.span, Mapping):
        raise ValueError("span must be one number; give each parameter a formula of its own")
    (span, neighbors, bandwidth), is_open = (
        read_sizes(covariates, geometry, settings),
        settings.degree is None,
    )
    automatic, is_flat = (
        not (span or neighbors or bandwidth),
        len(geometry.columns) > 1 and not geometry.sphere,
    )
    return Plan(
        dict(degrees)
        if is_open
        else dict.fromkeys(degrees, whole_number(settings.degree, "degree", 0)),
        read_kernel(settings.kernel),
        span,
        neighbors,
        bandwidth,
        scale=read_scale(covariates, geometry, settings),
        learn_scale=settings.scale is True and is_flat and automatic and is_plain,
        borrow=(),
        penalty=0.0,
        adaptive=False,
        open_degrees=frozenset(degrees if is_open else ()),
        powers=highest_powers(geometry) if is_open and (is_flat or automatic) else (),
    )
