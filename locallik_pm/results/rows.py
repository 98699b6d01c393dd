"""Results with an entry for each row of the data: leave-one-out scores, and diagnostics."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri_exp

from locallik_pm.base.arrays import check_size
from locallik_pm.base.status import warn_of_failures
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.inference import diagnostics
from locallik_pm.inputs.specification import Specification
from locallik_pm.problems.dependence import error_of_total
from locallik_pm.results.labels import Labels


def _labels(specification: Specification) -> Labels:
    columns = [
        replace(c, values=c.values[specification.used]) for c in specification.covariates.columns
    ]
    return Labels(specification, columns, "row")


def elpd(specification: Specification, assessment: Assessment) -> Any:
    """Return the leave-one-out scores as ArviZ's ELPD result."""
    from arviz_stats.utils import ELPDDataLOO

    warn_of_failures(assessment.status, "leave-one-out fits")
    copies = assessment.problem.observations.weights.copies
    check_size("loo", rows=copies.sum(), numbers=2)
    scores = (assessment.finite_scores / copies).repeat(copies.astype(int))
    with np.errstate(invalid="ignore"):
        return ELPDDataLOO(
            elpd=float(scores.sum()),
            se=error_of_total(assessment.finite_scores, copies, assessment.problem.units),
            p=float(assessment.log_likelihood - scores.sum()),
            n_samples=1,
            n_data_points=scores.size,
            scale="log",
            warning=bool(assessment.status.any()),
            good_k=0.7,  # ArviZ's bound for importance sampling, which is not used here.
            elpd_i=xr.DataArray(
                scores, {"row": specification.rows.repeat(copies.astype(int))}, ("row",), "elpd_i"
            ),
        )


def diagnose(specification: Specification, assessment: Assessment, random_seed: Any) -> xr.Dataset:
    """Do the work of `LocalLikelihood.diagnostics`."""
    problem, labels = assessment.problem, _labels(specification)
    warn_of_failures(assessment.status, "leave-one-out fits")
    by_row = {
        "leverage": assessment.fitted.leverage,
        "loo": assessment.scores / problem.observations.weights.copies,
    }
    if problem.likelihood.family.ordered:
        below, above = diagnostics.transform(
            problem, assessment.left_out, np.random.default_rng(random_seed)
        )
        by_row["pit"] = np.exp(below)
        by_row["residual"] = np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
    weight = problem.observations.weights.relative
    deviance = 2 * (
        (weight * diagnostics.saturated(problem, assessment.fitted)).sum()
        - assessment.log_likelihood
    )
    totals = {
        "df": assessment.df,
        "log_likelihood": assessment.log_likelihood,
        "aicc": assessment.aicc,
        "deviance": deviance,
        "deviance_aicc": assessment.aicc_penalty + deviance,
    }
    arrays = {name: labels.array(values) for name, values in by_row.items()}
    if (by_lag := diagnostics.autocorrelation(problem, assessment.fitted)) is not None:
        lags = {"lag": np.arange(1, by_lag.shape[1] + 1)}
        for name, values in zip(
            ("autocorrelation", "allowed_autocorrelation"), by_lag, strict=True
        ):
            arrays[name] = xr.DataArray(values, lags, "lag")
    return xr.Dataset(arrays | totals).assign_coords(row=specification.rows)
