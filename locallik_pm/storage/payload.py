"""Models and fits as plain content: dicts, lists, numbers, text and arrays, and no class of ours.

Files and pickles hold the same content, under one version.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from locallik_pm.additive.solution import Settled
from locallik_pm.families.family import Family
from locallik_pm.inputs.columns import Coding, Column
from locallik_pm.inputs.formulas.specification import FormulaSpecification, specify_formula
from locallik_pm.inputs.indexes import Digest, digest_of
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.partitions import Collections
from locallik_pm.inputs.specification import specify
from locallik_pm.inputs.streams import streamed
from locallik_pm.inputs.table import Table
from locallik_pm.inputs.targets import Conditions
from locallik_pm.problems.dependence import Correlation
from locallik_pm.problems.problem import Choices
from locallik_pm.problems.terms import Guard, Local, Shared
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.state import State
from locallik_pm.results.view import View
from locallik_pm.smoothing.forest import Forest
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.tuning.adaptive import Stretch

FORMAT = 3
RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Coding,
        Collections,
        Column,
        Conditions,
        Correlation,
        Digest,
        Forest,
        Guard,
        Local,
        Smoothing,
        Stretch,
        Table,
    )
}


def encode(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Return plain content, in which every dict has one key, which names a kind of value."""
    if value is None or type(value) in (str, bool, int, float):
        return value
    if type(value) in RECORDS.values():
        named = {field.name: encode(getattr(value, field.name), leaf) for field in fields(value)}
        return {"record": [type(value).__name__, named]}
    if isinstance(value, Mapping):
        return {"dict": {key: encode(entry, leaf) for key, entry in value.items()}}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [encode(v, leaf) for v in value]}
    return leaf(value)


def decode(
    value: Any, leaf: Callable[[str, Any], Any], records: Mapping[str, Any] = RECORDS
) -> Any:
    """Invert `encode`."""
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "record":
        return records[content[0]](**decode({"dict": content[1]}, leaf, records))
    if kind == "dict":
        return {key: decode(entry, leaf, records) for key, entry in content.items()}
    if kind in ("list", "tuple"):
        entries = [decode(entry, leaf, records) for entry in content]
        return entries if kind == "list" else tuple(entries)
    return leaf(kind, content)


def _with_kernel(terms: Any, kernel: Any) -> tuple[Local, ...]:
    return tuple(replace(t, smoothing=replace(t.smoothing, kernel=kernel)) for t in terms)


def model_content(state: State) -> dict[str, Any]:
    """Return a model's data, its options, and any choices that it has made."""
    table, options = state.specification.table, dict(vars(state.specification.options))
    if isinstance(options["family"], Family) and options["family"].recipe:
        options["family"] = options["family"].name
    content = {"table": replace(table, index=digest_of(table.index)), "options": options}
    if stream := state.specification.statement.stream:
        content["stream"] = stream.collections, stream.size
    # The kernel may be code, so it is held once, among the options.
    if state.choices and options["formula"]:
        local, *rest, correlations = state.choices
        content["choices"] = _with_kernel(local, None), *rest, [*correlations.items()]
    elif state.choices:
        local, shared, *by_predictor = state.choices
        content["choices"] = (
            _with_kernel(local, None),
            shared,
            *([*m.items()] for m in by_predictor),
        )
    return content


def fit_content(view: View) -> dict[str, Any]:
    """Return a fit's model, targets, estimate and conditions."""
    return model_content(view.model) | {
        "targets": view.labels.columns,
        "index": digest_of(view.labels.index),
        "arrays": view.estimate.arrays,
        "conditions": view.conditions,
    }


def state_from(content: Mapping[str, Any]) -> State:
    """Invert `model_content`."""
    given = content["table"], Options(**content["options"])
    if given[1].formula:
        return _formula_state(specify_formula(*given), content.get("choices"))
    specification = streamed(*given, *content["stream"]) if "stream" in content else specify(*given)
    if "choices" not in content:
        return State(specification)
    local, shared, *by_predictor = content["choices"]
    local = _with_kernel(local, specification.plan.kernel)
    return State(
        specification, Choices(local, shared and Shared(*shared), *map(dict, by_predictor))
    )


def _formula_state(specification: FormulaSpecification, choices: Any) -> State:
    if not choices:
        return FormulaState(specification)
    local, knots, coef, shift, status, correlations = choices
    local = _with_kernel(local, specification.plan.kernel)
    return FormulaState(
        specification, Settled(local, knots, coef, shift, status, dict(correlations))
    )


def view_from(content: Mapping[str, Any]) -> View:
    """Invert `fit_content`."""
    names = ("targets", "index", "arrays", "conditions")
    return View.of(state_from(content), *(content[name] for name in names))
