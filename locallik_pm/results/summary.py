"""What a model or a fit says about itself, as text and as HTML."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from locallik_pm.base.status import NAMES
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.problems.problem import Problem
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.labels import Labels
from locallik_pm.results.state import State
from locallik_pm.results.terms import by_name, term_table
from locallik_pm.smoothing.geometry import Smoothing


def describe_model(state: State) -> dict[str, str]:
    """Return the model's choices, by heading."""
    if isinstance(state, FormulaState):
        return _describe_formula(state)
    specification, problem = state.specification, state.problem
    likelihood, covariates, plan = problem.likelihood, specification.covariates, specification.plan
    smoothing, penalty = problem.local[0].smoothing, problem.local[0].penalty
    y = ", ".join(column.name or "y" for column in specification.table.columns["y"])
    parts, windows = [], {}
    for block in likelihood.blocks:
        j = block.predictors[0]
        kind = "constant" if j in plan.degrees else "shared"
        if term := problem.term_of(j):
            kind, windows[block.name] = f"degree {problem.degrees[j]}", _window(term.smoothing)
        parts.append(f"{block.name} ({block.link} link, {kind})")
    parts += [f"{name} (known)" for name in likelihood.known]
    size = _window(smoothing)
    if len(problem.local) > 1:
        size = ", ".join(f"{window} for {name}" for name, window in windows.items())
    chosen = plan.automatic and len(plan.spans) < len(problem.local)
    flags = {"chosen by leave-one-out": chosen, "adaptive": smoothing.stretch}
    notes = [note for note, true in flags.items() if true]
    kernel = smoothing.kernel if isinstance(smoothing.kernel, str) else "custom"
    kernel = "forest" if smoothing.forest else kernel
    rows = problem.geometry.weights.count
    facts = {
        "data": f"{y} given {', '.join(covariates.names)}, {rows:,} rows",
        "family": f"{likelihood.family.name}: {', '.join(parts)}",
        "smoothing": f"{kernel} kernel, {size}" + (f" ({', '.join(notes)})" if notes else ""),
    }
    listed = {
        "scale": zip(
            covariates.continuous_names,
            smoothing.scale if plan.learn_scale and not smoothing.forest else (),
            strict=False,
        ),
        "borrow": zip(
            covariates.categorical_names, () if smoothing.forest else smoothing.borrow, strict=False
        ),
    }
    extras = {
        key: ", ".join(f"{name} {value:.3g}" for name, value in pairs)
        for key, pairs in listed.items()
    }
    varying, named = problem.statement.varying, enumerate(specification.regressors)
    extras["regressors"] = ", ".join(n if r in varying else f"{n} (shared)" for r, n in named)
    extras["penalty"] = f"{penalty:g}" if penalty else ""
    return facts | {key: text for key, text in (extras | _extras(state)).items() if text}


def _extras(state: State) -> dict[str, str]:
    given = [name.partition("[")[0] for name in state.specification.table.columns]
    given += ["prior"] * bool(state.problem.statement.prior)
    shown = ("weights", "counts", "offset", "censored", "truncated", "prior")
    return {"with": ", ".join(name for name in shown if name in given)} | _dependence(state.problem)


def _describe_formula(state: FormulaState) -> dict[str, str]:
    own, problem, table = state.specification, state.problem, term_table(state)
    parts = [f"{block.name} ({block.link} link)" for block in own.likelihood.blocks]
    parts += [f"{name} (known)" for name in own.likelihood.known]
    facts = {
        "formula": "; ".join(own.options.formula or ()),
        "data": f"{problem.geometry.weights.count:,} rows",
        "family": f"{own.likelihood.family.name}: {', '.join(parts)}",
    }
    for (name, term), df in zip(
        by_name(state).items(), table.dropna(subset="degree")["df"], strict=True
    ):
        shape = f"{_window(term.smoothing)}, degree {term.degrees[0]}, {df:.1f} df"
        facts[name] = "no effect" if shape.startswith("global, degree 0, 0.0") else shape
    return facts | {key: text for key, text in _extras(state).items() if text}


def lag_one(problem: Problem) -> float:
    """Return the location's serial correlation, or else that of any other parameter."""
    return next((c.lag_one for _, c in sorted(problem.correlations.items()) if c.share), 0.0)


def _dependence(problem: Problem) -> dict[str, str]:
    if (dependence := problem.statement.dependence) is None:
        return {}
    groups, found = dependence.group_count, lag_one(problem)
    serial = f"lag-one correlation {found:.2f}" + " within groups" * bool(groups)
    serial = f"{serial}, allowed for" if found else "no correlation found"
    return {
        "groups": f"{groups:,}, with cluster-robust bands" if groups else "",
        "serial": "" if dependence.times is None else serial,
    }


def _window(smoothing: Smoothing) -> str:
    if smoothing.forest:
        return f"{smoothing.forest.roots.size} trees with nodes of {smoothing.neighbors} rows"
    if smoothing.bandwidth:
        return f"bandwidth {', '.join(f'{h:g}' for h in smoothing.bandwidth)}"
    if smoothing.neighbors:
        return f"{smoothing.neighbors} neighbors"
    return "global" if smoothing.span == np.inf else f"span {smoothing.span:g}"


def describe_fit(state: State, estimate: Estimate) -> dict[str, str]:
    """Return the model's choices, and how the targets fared."""
    counts = np.bincount(estimate.status, minlength=len(NAMES))
    targets = [f"{count:,} {name}" for name, count in zip(NAMES, counts, strict=True) if count]
    targets += [f"{count:,} interpolated" for count in [estimate.interpolated.sum()] if count]
    return describe_model(state) | {"targets": ", ".join(targets)}


def as_text(title: str, facts: Mapping[str, str]) -> str:
    """Lay the facts out in two columns."""
    width = max(len("regressors"), *map(len, facts)) + 2
    return "\n".join([title, *(f"  {key + ':':<{width}}{text}" for key, text in facts.items())])


def as_html(title: str, facts: Mapping[str, str], table: pd.DataFrame | None = None) -> str:
    """Lay the facts out as HTML, in which users' names stay text."""
    cell = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {cell}>{escape(key)}</th><td {cell}>{escape(text)}</td></tr>"
        for key, text in facts.items()
    )
    below = "" if table is None else table.to_html(float_format="{:.4g}".format, escape=True)
    # tex2jax_ignore keeps a notebook from reading dollar signs as mathematics.
    body = f"<b>{title}</b><table>{rows}</table>{below}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def as_frame(labels: Labels, arrays: Mapping[Any, xr.DataArray]) -> pd.DataFrame:
    """Return a row for each target: x, then a column for each entry of each array."""
    columns = {
        name: coord.to_series() for name, coord in labels.coords.items() if name != labels.dim
    }
    for name, array in arrays.items():
        for cell in np.ndindex(array.shape[1:]):
            ticks = [str(array[dim].values[k]) for dim, k in zip(array.dims[1:], cell, strict=True)]
            columns[f"{name}[{', '.join(ticks)}]" if ticks else name] = array.values[:, *cell]
    return pd.DataFrame(columns)
