"""What `Fit.band` or `Fit.plot` is asked for, and the answer to it."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from locallik_pm.base.arrays import Ints
from locallik_pm.results import bands, terms
from locallik_pm.results.formula import as_formula, is_formula, require_one_window
from locallik_pm.results.view import Quantity, View


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `Fit.band`. A plot may leave `what` open."""

    what: Any
    prob: float = 0.95
    simultaneous: bool = False
    y: Any = None
    q: Any = None
    derivative: int = 0
    wrt: str | None = None
    covariance: str = "default"
    minus: View | None = None
    parameter: str | None = None

    @property
    def is_derivative(self) -> bool:
        """Whether it asks for a slope, or a higher derivative."""
        return bool(self.derivative or self.wrt)

    def is_term(self, view: View) -> bool:
        """Tell whether it names a term or a coefficient of a formula."""
        return bool(self.parameter) or (is_formula(view.model) and not view.knows(self.what))

    def quantity(self, view: View) -> Quantity:
        """Return the quantity at the view's targets."""
        return view.quantity(self.what, self.y, self.q, self.derivative, self.wrt)

    def _prepared(self, view: View) -> View:
        if not self.is_derivative:
            return view
        require_one_window(view.model, "A band on a derivative")
        return view.for_derivative(self.what, self.derivative or 1)

    def band(self, view: View) -> tuple[xr.Dataset, Ints]:
        """Return the band, and the statuses."""
        view, minus = self._prepared(view), self.minus and self._prepared(self.minus)
        if self.is_term(view):
            state = as_formula(view.model, "parameter=")
            own = terms.TermsOf.named(state, self.parameter, self.covariance)
            return terms.term_band(own, self.what, self.prob, self.simultaneous, view, minus)
        return bands.band(view, self.quantity, self.prob, self.simultaneous, self.covariance, minus)

    def estimate(self, view: View) -> xr.DataArray:
        """Return the band's centre, where possible without the cost of its ends."""
        if self.minus or self.is_term(view):
            return self.band(view)[0].estimate
        view = self._prepared(view)
        return view.values(self.quantity(view), "estimate")
