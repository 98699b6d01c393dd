"""Side by side with locfit, mgcv, mgwr, statsmodels and PyMC, on one thread each.

Usage: OMP_NUM_THREADS=1 python examples/benchmarks/against_peers.py [section ...]

It needs R with locfit and mgcv, and the mgwr package. Our times include building the model.
Errors are the largest on the link scale, against an exact fit.
"""

import sys
import warnings
from itertools import product

import numpy as np
from peers import r_seconds, seconds
from scipy import special

import locallik_pm as ll

RNG, AT = np.random.default_rng(0), np.linspace(0, 1, 200)
R_FAMILY = {"poisson": "poisson", "bernoulli": "binomial"}


def report(job, ours, theirs, peer, note=""):
    print(
        f"| {job} | {ours:.3g} s | {peer} {theirs:.3g} s | {theirs / ours:.1f}x | {note} |",
        flush=True,
    )


def draw(n, family="poisson", design="even"):
    x = RNG.random(n) if design == "even" else RNG.random(n) ** 2
    eta = 1 + np.sin(6 * x)
    return x, RNG.poisson(np.exp(eta)) if family == "poisson" else 1 * (
        RNG.random(n) < special.expit(eta)
    )


def eta(x, y, family, at, **options):
    return next(iter(ll.LocalLikelihood(x, y, family, **options).fit(at).eta.values())).values


def one_curve(n, family, design, options, exact):
    x, y = draw(n, family, design)
    window = f"nn={options.get('span', 0)}, h={options.get('bandwidth', 0)}, deg=2"
    model = f"locfit(y ~ lp(x, {window}), family='{R_FAMILY[family]}'"
    ours, found = seconds(lambda: eta(x, y, family, AT, **options))
    theirs, rough = r_seconds(f"predict({model}), at, tr=identity)", x=x, y=y, at=AT)
    job = f"{family}, {design}, {options}, n = {n:,}"
    report(job, ours, theirs, "locfit", f"locfit errs by {abs(rough - found).max():.1g}")
    if exact:
        theirs, right = r_seconds(f"predict({model}, ev=at), tr=identity)", x=x, y=y, at=AT)
        report(job, ours, theirs, "locfit, exact", f"we differ by {abs(right - found).max():.1g}")


def curves():
    for n in (2_000, 100_000, 1_000_000):
        for case in product(R_FAMILY, ("even", "skewed"), ({"bandwidth": 0.15}, {"span": 0.3})):
            one_curve(n, *case, exact=n == 100_000)


def many_rows():
    x, y = draw(100_000)
    ours, found = seconds(lambda: eta(x, y, "poisson", x, span=0.3))
    theirs, rough = r_seconds("log(fitted(locfit(y ~ lp(x, nn=0.3), family='poisson')))", x=x, y=y)
    right = eta(x, y, "poisson", x[:2000], span=0.3)
    errors = [abs(values[:2000] - right).max() for values in (found, rough)]
    report(
        "Fitted values, n = 100,000",
        ours,
        theirs,
        "locfit",
        "errors {:.1g} and {:.1g}".format(*errors),
    )
    spans = np.linspace(0.1, 0.9, 12)
    ours, _ = seconds(lambda: ll.select(x, y, "poisson", span=spans))
    theirs, _ = r_seconds(
        "lcvplot(y ~ x, alpha=spans, family='poisson')$values", x=x, y=y, spans=spans
    )
    report("Twelve spans, n = 100,000", ours, theirs, "lcvplot")
    ours, _ = seconds(lambda: ll.LocalLikelihood(x, y, "poisson").fit(AT).band("mu"))
    theirs, _ = r_seconds(
        "predict(bam(y ~ s(x, bs='cr'), family=poisson, discrete=TRUE), "
        "data.frame(x=at), se.fit=TRUE)$fit",
        x=x,
        y=y,
        at=AT,
    )
    report("Automatic span, fit and band, n = 100,000", ours, theirs, "bam")


def location_and_scale():
    for n in (*[2_000] * 5, 100_000):  # Both searches' lengths depend on the data.
        x = RNG.random(n)
        y = RNG.normal(np.sin(6 * x), 0.2 + 0.3 * x)
        ours, _ = seconds(lambda x=x, y=y: ll.LocalLikelihood(x, y).fit(AT).standard_errors())
        job = "predict(gam(list(y ~ s(x), ~ s(x)), family=gaulss()), data.frame(x=at), se.fit=TRUE)"
        theirs, _ = r_seconds(f"{job}$fit", x=x, y=y, at=AT)
        report(f"Default normal fit and errors, n = {n:,}", ours, theirs, "gaulss")


def surface():
    x, at = RNG.random((20_000, 2)), np.mgrid[0:1:30j, 0:1:30j].reshape(2, -1).T
    y = RNG.poisson(np.exp(1 + np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1])))
    ours, found = seconds(lambda: eta(x, y, "poisson", at, span=0.1))
    model = "locfit(y ~ lp(a, b, nn=0.1, scale=TRUE), family='poisson', maxk=2000"
    vectors = {"a": x[:, 0], "b": x[:, 1], "y": y, "u": at[:, 0], "v": at[:, 1]}
    for peer, job in (("locfit", "), cbind(u, v)"), ("locfit, exact", ", ev=rbind(u, v))")):
        theirs, other = r_seconds(f"predict({model}{job}, tr=identity)", **vectors)
        report(
            "Two covariates, n = 20,000",
            ours,
            theirs,
            peer,
            f"differs by {abs(other - found).max():.1g}",
        )


def regressions(n):
    x, w = RNG.random((n, 2)), RNG.normal(size=(n, 3))
    return (
        x,
        RNG.poisson(np.exp(1 + 0.4 * np.sin(4 * x[:, 0]) * w[:, 0] + 0.3 * x[:, 1] * w[:, 1])),
        w,
    )


def gwr():
    from mgwr.gwr import GWR
    from mgwr.sel_bw import Sel_BW
    from spglm.family import Poisson

    def model(x, y, w, **options):
        return ll.LocalLikelihood(
            x, y, "poisson", regressors=w, kernel="bisquare", degree=0, scale=False, **options
        )

    x, y, w = regressions(2000)
    ours, found = seconds(lambda: model(x, y, w, neighbors=200).fit().effects["mu"].values)
    theirs, other = seconds(
        lambda: GWR(x, y[:, None], w, 200, Poisson(), n_jobs=1).fit().params, False
    )
    report(
        "Poisson GWR, n = 2,000", ours, theirs, "mgwr", f"differs by {abs(other - found).max():.1g}"
    )
    x, y, w = regressions(500)
    ours, _ = seconds(lambda: model(x, y, w).span)
    theirs, _ = seconds(
        lambda: Sel_BW(x, y[:, None], w, family=Poisson(), n_jobs=1).search(), False
    )
    report("Its bandwidth search, n = 500", ours, theirs, "mgwr")


def kernel_density():
    from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

    x = RNG.random(500)
    y = RNG.normal(np.sin(6 * x), 0.2 + 0.3 * x)
    ours, _ = seconds(lambda: ll.LocalLikelihood(x, y).fit().params)
    theirs, _ = seconds(lambda: KDEMultivariateConditional(y, x, "c", "c", "cv_ml"), False)
    report("Default normal fit, n = 500", ours, theirs, "statsmodels")


def by_hand():
    """Time PyMC at one target, with its compiled code cached, and multiply by the targets."""
    import pymc as pm

    x, y = draw(2000)

    def at_one_target(method):
        z = (x - 0.5) / 0.15
        z, near = z[abs(z) < 1], y[abs(z) < 1]
        with pm.Model():
            rate = pm.math.exp(np.vander(z, 3) @ pm.Flat("coef", shape=3))
            pm.Potential("local", (1 - abs(z) ** 3) ** 3 @ pm.logp(pm.Poisson.dist(rate), near))
            return method()

    def fit():
        return ll.LocalLikelihood(x, y, "poisson", bandwidth=0.15).fit(AT)

    theirs, _ = seconds(lambda: at_one_target(lambda: pm.find_MAP(progressbar=False)))
    report("200 targets, n = 2,000", seconds(fit)[0], 200 * theirs, "find_MAP")
    theirs, _ = seconds(lambda: at_one_target(lambda: pm.sample(chains=2, cores=1, quiet=True)))
    report("2,000 draws at 200 targets", seconds(lambda: fit().sample())[0], 200 * theirs, "NUTS")


SECTIONS = [curves, many_rows, location_and_scale, surface, gwr, kernel_density, by_hand]

if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    print("| Job | locallik-pm | Peer | Ratio | Error |\n|---|---|---|---|---|")
    with ll.options(threads=1, progress=False):
        for section in SECTIONS:
            if section.__name__ in (sys.argv[1:] or [section.__name__]):
                section()
