"""The model that users build."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr

from locallik_pm.base.messages import whole_number
from locallik_pm.base.status import warn_of_failures
from locallik_pm.families.family import Family
from locallik_pm.fit import Fit
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.fitting.leave_out import Assessment
from locallik_pm.fitting.shared import with_shared
from locallik_pm.inference.diagnostics import GlobalTest, against_global
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.parameters import family_name, read_prior
from locallik_pm.inputs.partitions import Collections
from locallik_pm.inputs.specification import Specification, specify, with_known
from locallik_pm.inputs.streams import in_memory, read_specification, streamed
from locallik_pm.inputs.table import Table, name_arguments
from locallik_pm.inputs.targets import Conditions, read_conditions, read_targets
from locallik_pm.problems.problem import Problem
from locallik_pm.results import rows, summary
from locallik_pm.results.labels import Labels
from locallik_pm.results.view import View
from locallik_pm.tuning.adaptive import adapt
from locallik_pm.tuning.search import choose_smoothing

TEST_SPAN = 0.5


class LocalLikelihood:
    """The distribution of y given x, by local likelihood.

    At each target, a kernel-weighted log-likelihood is maximised over polynomials in x for the
    family's parameters. The model is immutable. It copies and checks its data at once, and puts
    off any search or compilation until a result needs it.

    Parameters
    ----------
    x : array-like
        Shaped (n,) or (n, d): numbers, dates, durations or categories. Arguments with rows may
        be Dask collections larger than memory.
    y : array-like or Between
    family : str or Family
    degree : int or dict, optional
        The total degree of every local parameter's polynomial, or of those named. By default 2
        for the location, and less for a scale or shape.
    span : float, optional
        The share of the rows in each window. Give at most one of `span`, `neighbors` and
        `bandwidth`; with none, the span is chosen by leave-one-out.
    neighbors : int, optional
        The number of rows in each window.
    bandwidth : float, duration, sequence or dict, optional
        A fixed half-width in x's units, for all columns or each; ``np.inf`` for a global fit.
    kernel : str or callable
        ``"tricube"``, ``"epanechnikov"``, ``"bisquare"``, ``"triangular"``, ``"uniform"``,
        ``"gaussian"``, or a function from u = (x - x0) / h, shaped (rows, d), to their weights.
    scale : bool, sequence or dict
        Whether to divide columns by their standard deviations before finding neighbours, or the
        numbers to divide them by. With an automatic span, True also learns their relative scales.
    weights : array-like, optional
        Non-negative case weights. Their overall scale does not matter.
    offset : array-like, optional
        Added to the first parameter's polynomial, such as a log exposure.
    known : dict, optional
        Parameters that are given, each as one value or one for each row.
    shared : sequence of str, optional
        Parameters that have one value for all x.
    link : str or dict, optional
        ``"natural"`` for polynomials on an exponential family's natural parameters; or links by
        parameter, each a name, a `Link` or an inverse link written in PyTensor.
    prior : PyMC distribution or dict, optional
        An unnamed distribution for every coefficient, or for those of the parameters named.
    regressors : array-like, optional
        Columns whose coefficients on the first parameter vary with x.
    period : float, duration, sequence or dict, optional
        For columns that wrap around; None for those that do not.
    censored, truncated : tuple, optional
        ``(lower, upper)``, each one value, one for each row, or None. A y at a censoring bound
        lies at or beyond it.
    dropna : bool
        Whether to drop rows with missing values. Otherwise they are an error.
    borrow : float or dict, optional
        The weight of rows from another level of a categorical column, from 0 to 1. By default it
        is chosen by leave-one-out.
    distance : {"euclidean", "great_circle"}
        For the latter, x is longitude and latitude in degrees, and distances are in km.
    adaptive : bool
        Whether to widen and narrow the windows from place to place, for a spiky truth.
    penalty : float, optional
        The roughness penalty of ``"log_spline"``. By default it is chosen by leave-one-out.
    exact : bool
        Whether to fit every target, even where there are so many that interpolation would do.
    """

    _specification: Specification

    def __init__(
        self,
        x: Any,
        y: Any,
        family: str | Family = "normal",
        *,
        degree: int | Mapping[str, int] | None = None,
        span: float | None = None,
        neighbors: int | None = None,
        bandwidth: Any = None,
        kernel: Any = "tricube",
        scale: Any = True,
        weights: Any = None,
        offset: Any = None,
        known: Mapping[str, Any] | None = None,
        shared: Sequence[str] | None = None,
        link: Any = None,
        prior: Any = None,
        regressors: Any = None,
        period: Any = None,
        censored: tuple[Any, Any] | None = None,
        truncated: tuple[Any, Any] | None = None,
        dropna: bool = False,
        borrow: Any = None,
        distance: str = "euclidean",
        adaptive: bool = False,
        penalty: float | None = None,
        exact: bool = False,
    ) -> None:
        if x is None or y is None:
            raise ValueError("x and y are both needed, and neither may be None")
        arguments = name_arguments(
            y,
            known,
            censored,
            truncated,
            x=x,
            weights=weights,
            offset=offset,
            regressors=regressors,
        )
        kinds = {"x": None, "y": "label" if family_name(family) == "categorical" else "number"}
        options = {
            "family": family,
            "degree": degree,
            "span": span,
            "neighbors": neighbors,
            "bandwidth": bandwidth,
            "kernel": kernel,
            "scale": scale,
            "shared": shared,
            "link": link,
            "prior": prior,
            "period": period,
            "borrow": borrow,
            "distance": distance,
            "adaptive": adaptive,
            "penalty": penalty,
            "exact": exact,
        }
        copied = {
            k: copy.copy(v) if isinstance(v, dict | list | np.ndarray) else v
            for k, v in options.items()
        }
        collections = Collections(arguments, kinds, bool(dropna))
        vars(self)["_specification"] = read_specification(collections, copied)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A LocalLikelihood is immutable; build a new one to change {name}")

    def __repr__(self) -> str:
        return summary.as_text(
            "LocalLikelihood", summary.describe_model(self._specification, self._problem)
        )

    def _repr_html_(self) -> str:
        return summary.as_html(
            "LocalLikelihood", summary.describe_model(self._specification, self._problem)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        choices = self._problem.choices if "_problem" in vars(self) else {}
        # Options can hold the user's own functions, which plain pickle refuses.
        stream = self._specification.stream
        lazy = (stream.collections, stream.size) if stream else ()
        rest = self._specification.options, choices, *lazy
        return _unpickle, (self._specification.table, cloudpickle.dumps(rest))

    @cached_property
    def _problem(self) -> Problem:
        problem = choose_smoothing(self._specification.problem, self._specification.open)
        return with_shared(adapt(problem) if self._specification.options["adaptive"] else problem)

    @cached_property
    def _assessment(self) -> Assessment:
        return Assessment(self._problem)

    def _with_rows(self, reason: str) -> LocalLikelihood:
        """Return the same model with its rows in memory, for a result that needs each of them."""
        if not self._specification.stream:
            return self
        if "_computed" not in vars(self):
            specification = in_memory(self._specification, reason)
            vars(self)["_computed"] = from_specification(specification, self._problem.choices)
        return vars(self)["_computed"]

    @property
    def family(self) -> Family:
        """The family."""
        return self._specification.problem.likelihood.family

    @property
    def degree(self) -> dict[str, int]:
        """The degree of each local parameter."""
        problem = self._specification.problem
        degrees = {
            block.name: problem.degrees[block.predictors[0]] for block in problem.likelihood.blocks
        }
        return {name: degree for name, degree in degrees.items() if degree >= 0}

    @property
    def kernel(self) -> Any:
        """The kernel."""
        return self._specification.problem.smoothing.kernel

    @property
    def span(self) -> float | None:
        """The span, given or chosen. It is ``np.inf`` where the global fit was best."""
        return (
            self._problem if self._specification.open.span else self._specification.problem
        ).smoothing.span

    @property
    def neighbors(self) -> int | None:
        """The number of neighbours, if that was given."""
        return self._specification.problem.smoothing.neighbors

    @property
    def bandwidth(self) -> Any:
        """The bandwidth, if that was given."""
        return copy.copy(self._specification.options["bandwidth"])

    @property
    def scale(self) -> dict[str, float]:
        """What each column is divided by; ``np.inf`` for one that was smoothed away."""
        return dict(
            zip(
                self._specification.covariates.continuous_names,
                self._problem.smoothing.scale,
                strict=True,
            )
        )

    @property
    def borrow(self) -> dict[str, float]:
        """The weight of rows from another level, for each categorical column."""
        covariates = self._specification.covariates
        return dict(
            zip(
                [covariates.names[j] for j in covariates.categorical],
                self._problem.smoothing.borrow,
                strict=True,
            )
        )

    @property
    def penalty(self) -> float | None:
        """The roughness penalty, if the family has one."""
        return self._problem.penalty or None

    def fit(
        self, at: Any = None, *, regressors: Any = None, offset: Any = None, known: Any = None
    ) -> Fit:
        """Find the maximum at each target.

        Parameters
        ----------
        at : array-like, optional
            The targets. By default, 200 evenly spaced values if x is one column, else the data.
        regressors, offset, known : optional
            The conditions at the targets; see `Fit.given`.

        Returns
        -------
        Fit

        Warns
        -----
        FitWarning
            Once, if any target failed.
        """
        specification = self._specification
        columns, index = read_targets(specification, at)
        points = specification.covariates.points(columns)
        conditions = read_conditions(
            specification, len(points), index, Conditions(), regressors, offset, known
        )
        found = estimate(self._problem, points)
        warn_of_failures(found.status)
        return Fit(self, View(found, Labels(specification, columns, index=index), conditions))

    def _restore_fit(
        self, columns: Sequence[Column], arrays: Mapping[str, Any], conditions: Conditions
    ) -> Fit:
        return Fit(
            self,
            View(
                Estimate(self._problem, **arrays), Labels(self._specification, columns), conditions
            ),
        )

    def potential(
        self,
        name: str,
        at: Any,
        *,
        prior: Any = None,
        coef: Any = None,
        known: Any = None,
        calibrate: bool = True,
    ) -> dict[str, Any]:
        """Add the local likelihood at some targets to the current PyMC model.

        It adds free coefficients, a ``pm.Potential`` called `name`, and a Deterministic
        ``f"{name}_{parameter}"`` for each parameter.

        Parameters
        ----------
        name : str
        at : array-like
            The targets.
        prior : PyMC distribution or dict, optional
            In place of the model's own.
        coef : tensor or dict, optional
            Your own coefficients for some or all local parameters, each shaped (target, term).
            They keep the priors that you gave them; the model's does not apply.
        known : dict, optional
            Your own values or tensors for parameters: one value, or one for each row. Every row
            informs a random variable once, however many targets there are.
        calibrate : bool
            Whether to adjust the curvature so that posterior intervals cover as `Fit.band` does.
            It does not apply when you give `coef`.

        Returns
        -------
        dict
            The Deterministics, by parameter.
        """
        import pymc as pm

        from locallik_pm.bayes.potential import Supplied
        from locallik_pm.bayes.variables import add_to_model, refuse_unused_prior, sort_known

        if pm.Model.get_context(error_if_none=False) is None:
            raise TypeError(
                "potential adds to a PyMC model; call it inside `with pm.Model():`, or use to_pymc"
            )
        model = self._with_rows("potential")
        specification, problem = model._specification, model._problem
        columns, _ = read_targets(specification, at)
        values, data, random = sort_known(specification, known or {})
        if values or random:
            specification = with_known(specification, values, list(random))
            problem = replace(
                specification.problem, smoothing=problem.smoothing, penalty=problem.penalty
            )
        if prior is not None:
            refuse_unused_prior(problem, coef, prior)
            problem = replace(problem, prior=read_prior(problem.likelihood, prior), shared=None)
        problem = problem if problem.shared else with_shared(problem)
        return add_to_model(
            name,
            problem,
            Labels(specification, columns),
            coef,
            Supplied({}, data, random),
            calibrate,
        )

    def to_pymc(self, at: Any = None, *, name: str = "local", **keywords: Any) -> Any:
        """Return a ``pm.Model`` that holds just the `potential` at these targets."""
        import pymc as pm

        with pm.Model(model=None) as model:
            self.potential(name, at, **keywords)
        return model

    def loo(self) -> Any:
        """Return each row's log density under the fit without it, for ``az.compare``.

        Rows that tie with it in x stay in. A row that cannot be predicted scores -inf.

        Returns
        -------
        arviz_stats.utils.ELPDData
            ``elpd`` is the total, and ``elpd_i`` has the rows, times their relative weights.
        """
        model = self._with_rows("loo")
        return rows.elpd(model._specification, model._assessment)

    def diagnostics(self, random_seed: Any = 0) -> xr.Dataset:
        """Return checks of the fit at the rows.

        Parameters
        ----------
        random_seed : int or numpy.random.Generator
            For the PIT values of counts and censored rows, which are randomised.

        Returns
        -------
        xarray.Dataset
            By row: ``leverage``, and the leave-one-out ``loo`` score, ``pit`` value and quantile
            ``residual``. In total: ``df`` (the trace of the smoother), ``log_likelihood``,
            ``aicc``, the scaled ``deviance``, and ``deviance_aicc``, which is GWR4's AICc.
        """
        model = self._with_rows("diagnostics")
        return rows.diagnose(model._specification, model._assessment, random_seed)

    def test_global(self, draws: int = 199, random_seed: Any = None) -> GlobalTest:
        """Test whether one global polynomial would do, by a parametric bootstrap.

        If the span is automatic, the test uses a span of 0.5: one that was chosen to suit y would
        reject too often.

        Parameters
        ----------
        draws : int
            How many data sets to draw from the global fit.
        random_seed : int or numpy.random.Generator, optional

        Returns
        -------
        GlobalTest
            ``statistic`` and ``pvalue``.
        """
        problem = self._with_rows("test_global")._specification.problem
        if self._specification.open.span:
            problem = replace(problem, smoothing=replace(problem.smoothing, span=TEST_SPAN))
        return against_global(
            problem, whole_number(draws, "draws", 1), np.random.default_rng(random_seed)
        )


def from_specification(
    specification: Specification, choices: Mapping[str, Any] | None = None
) -> LocalLikelihood:
    """Return a model from arguments that were already read, and any choices that were made."""
    model = LocalLikelihood.__new__(LocalLikelihood)
    vars(model)["_specification"] = specification
    if choices:
        vars(model)["_problem"] = replace(specification.problem, **choices)
    return model


def _unpickle(table: Table, pickled: bytes) -> LocalLikelihood:
    options, choices, *lazy = cloudpickle.loads(pickled)
    specification = streamed(table, options, *lazy) if lazy else specify(table, options)
    return from_specification(specification, choices)


def load(
    path: str | PathLike[str],
    *,
    family: Family | None = None,
    kernel: Any = None,
    link: Any = None,
    prior: Any = None,
) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run.

    Parameters
    ----------
    path : path-like
    family, kernel, link, prior : optional
        Those of your own that the model was built with. A file cannot hold functions, so an error
        names any that are needed.

    Returns
    -------
    Fit
        Its ``model`` can fit new targets.
    """
    from locallik_pm.storage.netcdf import read

    stored = read(path, {"family": family, "kernel": kernel, "link": link, "prior": prior})
    model = from_specification(stored.specification, stored.choices)
    return model._restore_fit(stored.targets, stored.arrays, stored.conditions)
