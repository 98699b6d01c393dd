"""The distribution of a new y, with the estimate's uncertainty in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.families.distribution import distribution_of
from locallik_pm.families.mixture import Mixture, normal_rule
from locallik_pm.inference.gaussian import HALVINGS, Gaussian
from locallik_pm.results.held_out import held_out_scores
from locallik_pm.results.view import View


@dataclass(frozen=True, eq=False)
class _Averaged(View):
    """A view whose distribution is a mixture over the normal approximation."""

    plain: View
    gaussian: Gaussian

    @cached_property
    def distribution(self) -> Any:
        gaussian, plain = self.gaussian, self.plain
        nodes, log_weights = normal_rule(gaussian.centre.shape[1])
        check_size("The predictive distribution", targets=len(gaussian.centre), numbers=nodes.size)
        deviations = nodes @ gaussian.root.swapaxes(1, 2) + gaussian.median_shift
        theta = gaussian.displaced(deviations, plain.validity(gaussian.chosen), HALVINGS)
        state = plain.state(theta, gaussian.chosen)
        return Mixture(
            distribution_of(self.specification.likelihood), plain.centre(), state, log_weights
        )

    def state(self, theta: Floats, chosen: Ints) -> list[Floats]:
        return [np.arange(len(theta), dtype=float)[:, None]]

    def at_each(self, function: Any, *values: Any) -> Floats:
        return self.distribution.average(function, np.arange(len(self.estimate.points)), *values)


class Predictive:
    """The distribution of a new y at each target. `Fit.predictive` makes one.

    It is the fitted distribution averaged over the uncertainty that bands show, by a fixed
    quadrature rule. Its methods are shaped as `Fit`'s are, and take the same ``**given``.
    """

    def __init__(self, view: View, gaussian: Gaussian) -> None:
        self._view, self._gaussian = view, gaussian

    def __repr__(self) -> str:
        return f"Predictive at {len(self._view.estimate.points):,} targets"

    def _under(self, given: dict[str, Any]) -> View:
        view = self._view.under(given)
        return _Averaged(
            view.model, view.estimate, view.labels, view.conditions, view, self._gaussian
        )

    def _of_y(self, what: str, y: Any, given: dict[str, Any]) -> xr.DataArray:
        view = self._under(given)
        return view.values(view.of_y(what, y), what)

    def pdf(self, y: Any, **given: Any) -> xr.DataArray:
        """Return the density, or the probability of a count or label, shaped (target, y)."""
        return self._of_y("pdf", y, given)

    def logpdf(self, y: Any, **given: Any) -> xr.DataArray:
        """Return the logarithm of `pdf`."""
        return self._of_y("logpdf", y, given)

    def cdf(self, y: Any, **given: Any) -> xr.DataArray:
        """Return P(Y <= y), shaped (target, y)."""
        return self._of_y("cdf", y, given)

    def survival(self, y: Any, **given: Any) -> xr.DataArray:
        """Return P(Y > y), shaped (target, y)."""
        return self._of_y("survival", y, given)

    def ppf(self, q: Any, **given: Any) -> xr.DataArray:
        """Return the quantiles at probabilities q, shaped (target, q)."""
        view = self._under(given)
        return view.values(view.quantiles(q), "ppf")

    def log_likelihood(
        self, y: Any, *, censored: Any = None, truncated: Any = None, **given: Any
    ) -> xr.DataArray:
        """Return the log density of one y for each target, as `Fit.log_likelihood` does."""
        view = self._under(given)
        return view.labels.array(held_out_scores(view, y, censored, truncated), "log_likelihood")
