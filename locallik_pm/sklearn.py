"""Local likelihood as scikit-learn estimators."""

import warnings
from typing import Any, Self

import numpy as np

import locallik_pm as ll
from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import require
from locallik_pm.base.status import warn

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

ROWS_PER_COEFFICIENT, MOST_TERMS = 10, 30
OPTIONS = ("span", "neighbors", "bandwidth", "kernel", "scale", "link", "prior")


class _LocalEstimator(BaseEstimator):
    degree: Any

    def _fit(self, x: Floats, y: Any, family: Any, weights: Any, **options: Any) -> Self:
        if len(x) < 2:
            raise ValueError("X has 1 sample, but a local fit needs at least 2")
        # A constant column says nothing, and would make every window rank deficient.
        self.columns_ = (
            np.flatnonzero(np.ptp(x, axis=0) > 0) if np.ptp(x, axis=0).any() else np.arange(1)
        )
        count, rows = self.columns_.size, len(x)
        terms = [(count + 1) * (count + 2) // 2, count + 1]
        roomy = [size <= min(MOST_TERMS, rows / ROWS_PER_COEFFICIENT) for size in terms]
        degree = (
            self.degree
            if self.degree is not None
            else None
            if roomy[0]
            else int(rows > 3 * terms[1])
        )
        given = {name: getattr(self, name) for name in OPTIONS}
        for name in ("bandwidth", "scale"):
            if np.ndim(given[name]) == 1 and len(given[name]) == x.shape[1]:
                given[name] = np.asarray(given[name])[self.columns_]
        self._inputs = {"x": x[:, self.columns_], "y": y, "family": family, "weights": weights}
        self._inputs |= options
        self.model_ = ll.LocalLikelihood(**self._inputs, degree=degree, **given)
        self.span_ = self.model_.span
        return self

    def _fallbacks(self) -> list[dict[str, Any]]:
        """Return ever simpler models' options, for rows that the model itself cannot predict."""
        return [{"degree": 0, "span": 0.3}, {"degree": 0, "bandwidth": np.inf}]

    def _evaluate(self, x: Any, quantity: Any) -> Floats:
        """Apply `quantity` to a fit and its rows, with a wider, constant fit where that failed."""
        check_is_fitted(self)
        x = validate_data(self, x, reset=False, dtype=np.float64)[:, self.columns_]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ll.FitWarning)
            fit = self.model_.fit(x)
            values, status = np.array(quantity(fit, slice(None))), fit.status.values
            pending = np.flatnonzero(status != "ok")
            for options in self._fallbacks():
                if pending.size:
                    simpler = ll.LocalLikelihood(**self._inputs, **options).fit(x[pending])
                    values[pending] = quantity(simpler, pending)
                    pending = pending[simpler.status.values != "ok"]
        kinds = ", ".join(np.unique(status[status != "ok"]))
        if pending.size:
            raise ValueError(
                f"{pending.size} of {len(x)} rows have no fit ({kinds}), even a global "
                "constant one; check that y varies"
            )
        if kinds:
            warn(
                f"{(status != 'ok').sum()} of {len(x)} rows had no local fit ({kinds}), and "
                "were predicted by a local constant; widen the window, lower the degree, "
                "or give a prior"
            )
        return values


class LocalLikelihoodRegressor(RegressorMixin, _LocalEstimator):
    """Predicts the whole distribution of a numeric y.

    A row whose local fit fails is predicted by a local constant, with a `FitWarning`.

    Parameters
    ----------
    family : str or Family
    degree : int or dict, optional
        By default the family's own, or less where there are few rows or many columns.
    span, neighbors, bandwidth, kernel, scale, link, prior, known, shared : optional
        As for `LocalLikelihood`.

    Attributes
    ----------
    model_ : LocalLikelihood
    span_ : float or None
    """

    def __init__(
        self,
        family: Any = "normal",
        *,
        degree: Any = None,
        span: float | None = None,
        neighbors: int | None = None,
        bandwidth: Any = None,
        kernel: Any = "tricube",
        scale: Any = True,
        link: Any = None,
        prior: Any = None,
        known: Any = None,
        shared: Any = None,
    ) -> None:
        self.family, self.degree, self.known, self.shared = family, degree, known, shared
        self.span, self.neighbors, self.bandwidth = span, neighbors, bandwidth
        self.kernel, self.scale, self.link, self.prior = kernel, scale, link, prior

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Keep the data, and choose the smoothing if none was given.

        `weights` are case weights. Unlike a ``sample_weight``, they do not count as repeated
        rows when neighbours are counted or rows left out.
        """
        x, y = validate_data(self, X, y, y_numeric=True, dtype=np.float64)
        return self._fit(x, y, self.family, weights, known=self.known, shared=self.shared)

    def predict(self, X: Any) -> Floats:
        """Return the mean of y, or its median if it has no mean."""

        def centre(fit: Any, _: Any) -> Any:
            mean = fit.mean().values
            return (
                mean
                if np.isfinite(mean[fit.status.values == "ok"]).all()
                else np.where(np.isfinite(mean), mean, fit.ppf(0.5).values[:, 0])
            )

        return self._evaluate(X, centre)

    def predict_quantiles(self, X: Any, q: Any = (0.05, 0.5, 0.95)) -> Floats:
        """Return quantiles of y, shaped (row, q)."""
        return self._evaluate(X, lambda fit, _: fit.ppf(q))

    def log_density(self, X: Any, y: Any) -> Floats:
        """Return the log density of each y."""
        return self._evaluate(X, lambda fit, rows: fit.log_likelihood(np.asarray(y)[rows]))

    def log_density_score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean log density. `score` is R², as scikit-learn expects of a regressor."""
        return float(np.average(self.log_density(X, y), weights=sample_weight))


class LocalLikelihoodClassifier(ClassifierMixin, _LocalEstimator):
    """Predicts the probability of each class.

    A row whose local fit fails, as where the classes separate, is predicted by the classes'
    weighted shares nearby, with a `FitWarning`. A `prior` avoids that.

    Parameters
    ----------
    degree : int, optional
        By default 2, or less where there are few rows or many columns.
    span, neighbors, bandwidth, kernel, scale, link, prior : optional
        As for `LocalLikelihood`.

    Attributes
    ----------
    classes_ : ndarray
    model_ : LocalLikelihood
    span_ : float or None
    """

    def __init__(
        self,
        *,
        degree: Any = None,
        span: float | None = None,
        neighbors: int | None = None,
        bandwidth: Any = None,
        kernel: Any = "tricube",
        scale: Any = True,
        link: Any = None,
        prior: Any = None,
    ) -> None:
        self.degree, self.span, self.neighbors, self.bandwidth = degree, span, neighbors, bandwidth
        self.kernel, self.scale, self.link, self.prior = kernel, scale, link, prior

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Keep the data, and choose the smoothing if none was given.

        `weights` are case weights. Unlike a ``sample_weight``, they do not count as repeated
        rows when neighbours are counted or rows left out.
        """
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if self.classes_.size < 2:
            raise ValueError("y has only one class, but a classifier needs at least two")
        return self._fit(
            x, codes, "bernoulli" if self.classes_.size == 2 else "categorical", weights
        )

    def _fallbacks(self) -> list[dict[str, Any]]:
        # Every row keeps a little weight, so no class's share is ever exactly 0.
        narrow = {
            "degree": 0,
            "neighbors": int(np.sqrt(len(self._inputs["x"]))),
            "kernel": _heavy_tailed,
        }
        return [narrow, {"degree": 0, "bandwidth": np.inf}]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, shaped (row, class)."""
        return self._evaluate(X, lambda fit, _: fit.pdf(np.arange(self.classes_.size)))

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


def _heavy_tailed(u: Floats) -> Floats:
    return np.exp(-2 * (u**2).sum(axis=1)) + 1e-3 / len(u)
