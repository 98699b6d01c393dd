"""Run both sides of each row of docs/migrating.md, and print how far apart they are.

Usage: python examples/simulations/against_migration_page.py [locfit] [mgcv] [gamlss] [mgwr]

The first three need `Rscript` on the PATH, with that package; the last needs mgwr.
A gap is the RMS difference over the peer's RMS spread, or over its size if that is one number.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import expit

import locallik_pm as ll

# The range of the gap: for one estimator, for two of the same thing, and for a stated difference.
SAME, ALIKE, UNLIKE = (0, 1e-3), (0, 0.2), (1e-3, np.inf)
SIZE, AT = 600, np.linspace(0.5, 9.5, 19)


def simulated():
    rng = np.random.default_rng(0)
    a, b, z, time = *rng.uniform(0, [[10], [3], [2]], (3, SIZE)), np.linspace(0, 10, SIZE)
    f, spread, noise = np.sin(a * np.pi / 5), np.exp(a / 8 - 2), rng.normal(size=SIZE)
    mu, n, g, site = np.exp(1 + f), *rng.integers([[1], [0], [0]], [[9], [2], [30]], (3, SIZE))
    serial = [0.0]
    for shock in noise[1:]:
        serial.append(0.6 * serial[-1] + 0.25 * shock)
    columns = {
        "y": f + 0.3 * noise,
        "count": rng.poisson(mu),
        "count_b": rng.poisson(mu * np.exp(b / 3)),
        "hits": rng.binomial(n, expit(2 * f)),
        "event": rng.binomial(1, expit(2 * f)),
        "positive": rng.gamma(5, mu / 5),
        "surface": f + np.cos(b) + 0.2 * noise,
        "by_z": f * z + 0.2 * noise,
        "by_g": np.where(g, f, 1 - f) + 0.2 * noise,
        "varying": f + spread * noise,
        "over": rng.negative_binomial(3, 3 / (3 + mu)),
        "heavy": f + 0.3 * rng.standard_t(4, SIZE),
        "rain": rng.gamma(rng.poisson(mu / 2) * 1.5, 1.0),
        "share": rng.beta(8 * expit(f), 8 * expit(-f)),
        "level": 1 + np.digitize(3 * f + rng.logistic(size=SIZE), [-1, 1]),
        "maximum": f + 0.4 * stats.genextreme.rvs(-0.2, size=SIZE, random_state=rng),
        "growth": mu * np.sqrt(1 + 0.12 * rng.standard_t(6, SIZE).clip(-8, None)),
        "zeros": rng.poisson(mu) * (rng.random(SIZE) < 0.7),
        "sited": f + rng.normal(0, 0.5, 30)[site] + 0.3 * noise,
        "series": np.sin(time * np.pi / 5) + serial,
        "spiky": np.exp(-8 * (a - 5) ** 2) + 0.05 * noise,
        "lon": 10 * a,
        "lat": 20 * b,
    }
    known = {"a": a, "b": b, "z": z, "time": time, "n": n, "site": site}
    return pd.DataFrame(known | columns | {"g": np.where(g, "p", "q")})


D = simulated()


def in_r(package, prelude, rows):
    """Return the rows with each R expression replaced by its value."""
    with tempfile.TemporaryDirectory() as folder:
        D.to_csv(Path(folder, "d.csv"), index=False)
        lines = [
            f"library({package}); d <- read.csv('d.csv', stringsAsFactors = TRUE)",
            f"at <- seq({AT[0]}, {AT[-1]}, length.out = {AT.size}); {prelude}",
            *(f"try(writeBin(as.numeric({{ {r[1]} }}), '{k}'))" for k, r in enumerate(rows)),
        ]
        Path(folder, "job.R").write_text("\n".join(lines))
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True)
        paths = [Path(folder, str(k)) for k in range(len(rows))]
        if not all(path.exists() for path in paths):
            print(done.stderr)
        values = [np.fromfile(path) if path.exists() else np.nan for path in paths]
    return [(row[0], value, *row[2:]) for row, value in zip(rows, values, strict=True)]


def local(y="y", family="normal", x="a", **options):
    return ll.LocalLikelihood(D[x], D[y], family, **options)


def formula(text, family="normal", **options):
    return ll.LocalLikelihood.from_formula(text, D, family, **options)


def level(model, at=AT):
    """Return the first parameter on the link scale."""
    return model.fit(at).eta.to_dataarray()[0]


def locfit_rows():
    def poisson(**options):
        return local("count", "poisson", **options)

    def r(inside="", more="", y="count", family="poisson"):
        return f"exact({y} ~ lp(a, {inside}), family = '{family}', {more})".replace(", )", ")")

    def surface(**options):
        return level(local("count_b", "poisson", ["a", "b"], **options), D[["a", "b"]][:20])

    def r_surface(inside):
        points = "t(as.matrix(d[1:20, c('a', 'b')]))"
        return f"exact(count_b ~ lp(a, b{inside}), family = 'poisson', ev = c({points}))"

    def lifetimes():
        y = ll.Between(D["positive"], np.where(D["event"], np.inf, D["positive"]))
        return -level(ll.LocalLikelihood(D["a"], y, "exponential", span=0.7))

    def density(**options):
        return ll.LocalDensity(D["y"], span=0.7, **options).fit(AT / 5 - 1)

    def r_density(more):
        return f"exp(exact(~ lp(y), {more}, ev = at / 5 - 1, mint = 400, itype = 'mult'))"

    def width(fit, **options):
        band = fit.band("mu", covariance="model", **options)
        return np.log(band.upper / band.lower)

    def scores():
        table = ll.select(D["a"], D["count"], "poisson", span=[0.1, 0.3, 0.6, 1.0]).table
        return (elpd := table.sort_values("span")["elpd"]) - elpd.max()

    def r_scores(plot):
        found = f"{plot}(count ~ a, data = d, family = 'poisson', alpha = cbind(c(.1, .3, .6, 1)))"
        return f"v <- -{found}$values / 2; v - max(v)"

    usual, normal = poisson(span=0.7), {"y": "y", "family": "gaussian"}
    shared = local(span=0.7, shared=["sigma"])
    kernels = {"tcub": "tricube", "epan": "epanechnikov", "bisq": "bisquare"}
    kernels |= {"tria": "triangular", "rect": "uniform"}
    deviations = D[["a", "b"]].std().to_numpy()
    rows = [
        ("poisson, nn = 0.7", r(), lambda: level(usual), SAME),
        ("gaussian", r(**normal), lambda: level(local(span=0.7)), SAME),
        ("h", r("h = 2"), lambda: level(poisson(bandwidth=2)), SAME),
        ("deg", r("deg = 1", **normal), lambda: level(local(span=0.7, degree={"mu": 1})), SAME),
        ("plain degree", r("deg = 1", **normal), lambda: level(local(span=0.7, degree=1)), UNLIKE),
        ("scale = TRUE", r_surface(", scale = TRUE"), lambda: surface(span=0.7), SAME),
        ("default scale", r_surface(""), lambda: surface(span=0.7, scale=False), SAME),
        (
            "scale = TRUE with h",
            r_surface(", scale = TRUE, h = 1.5"),
            lambda: surface(bandwidth=1.5 * deviations),
            SAME,
        ),
        (
            "style = 'a'",
            r("style = 'a', scale = 10 / (2 * pi), nn = 0.5"),
            lambda: level(poisson(span=0.5, period=10)),
            (UNLIKE[0], ALIKE[1]),
        ),
        (
            "adpen",
            "0.05 * exact(I(spiky / 0.05) ~ lp(a, nn = 0, adpen = 4, acri = 'cp'))",
            lambda: level(local("spiky", adaptive=True)),
            (UNLIKE[0], ALIKE[1]),
        ),
        *(
            (k, r(more=f"kern = '{k}'"), lambda v=v: level(poisson(span=0.7, kernel=v)), SAME)
            for k, v in kernels.items()
        ),
        (
            "gauss with h",
            r("nn = 0, h = 2", "kern = 'gauss'"),
            lambda: level(poisson(bandwidth=2 / 2.5, kernel="gaussian")),
            SAME,
        ),
        (
            "gauss with nn",
            r(more="kern = 'gauss'"),
            lambda: level(poisson(span=0.7, kernel="gaussian")),
            UNLIKE,
        ),
        (
            "gauss with nn, as a function",
            r(more="kern = 'gauss'"),
            lambda: level(poisson(span=0.7, kernel=lambda u: np.exp(-((2.5 * u[:, 0]) ** 2) / 2))),
            SAME,
        ),
        (
            "binomial",
            r(more="weights = n", y="hits", family="binomial"),
            lambda: level(local("hits", "binomial", span=0.7, known={"n": D["n"]})),
            SAME,
        ),
        ("density", r_density("family = 'density'"), lambda: density().density, SAME),
        ("rate", r_density("family = 'rate'"), lambda: density().intensity, SAME),
        (
            "weighted density",
            r_density("family = 'density', weights = z"),
            lambda: density(weights=D["z"]).density,
            SAME,
        ),
        (
            "weighted rate",
            r_density("family = 'rate', weights = z"),
            lambda: density(weights=D["z"]).intensity,
            SAME,
        ),
        (
            "xlim",
            r_density("family = 'density', xlim = range(d$y)"),
            lambda: density(support=(D["y"].min(), D["y"].max())).density,
            SAME,
        ),
        (
            "gaussian weights",
            r(more="weights = n", **normal),
            lambda: level(local(span=0.7, weights=D["n"])),
            SAME,
        ),
        (
            "poisson weights",
            r(more="weights = n"),
            lambda: level(poisson(span=0.7, offset=np.log(D["n"]))),
            SAME,
        ),
        (
            "gamma weights",
            r(more="weights = n", y="positive", family="gamma"),
            lambda: level(
                ll.LocalLikelihood(
                    D["a"], D["positive"] / D["n"], "gamma", span=0.7, weights=D["n"]
                )
            ),
            SAME,
        ),
        ("base", r(more="base = b"), lambda: level(poisson(span=0.7, offset=D["b"])), SAME),
        ("cens", r(more="cens = event", y="positive", family="gamma"), lifetimes, SAME),
        (
            "predict",
            "predict(locfit(count ~ lp(a), data = d, family = 'poisson'), data.frame(a = at))",
            lambda: usual.fit(AT).mean(),
            (UNLIKE[0], ALIKE[1]),
        ),
        (
            "deriv",
            r(more="deriv = 1"),
            lambda: usual.fit(AT).derivative("mu") / usual.fit(AT).params["mu"],
            SAME,
        ),
        (
            "se.fit, poisson",
            "m <- locfit(count ~ lp(a), data = d, family = 'poisson', ev = at);"
            " log(predict(m, where = 'fitp', se.fit = TRUE)$se.fit)",
            lambda: np.log(usual.fit(AT).standard_errors("model")["mu"]),
            ALIKE,
        ),
        (
            "se.fit, gaussian",
            "mean(predict(locfit(y ~ lp(a), data = d), at, se.fit = TRUE)$se.fit)",
            lambda: shared.fit(AT).standard_errors("model")["mu"].mean(),
            ALIKE,
        ),
        (
            "scb",
            "s <- scb(count ~ lp(a), data = d, family = 'poisson', type = 1,"
            " ev = lfgrid(19, 0.5, 9.5)); mean(s$upper - s$lower)",
            lambda: width(usual.fit(AT), simultaneous=True).mean(),
            ALIKE,
        ),
        *((plot, r_scores(plot), scores, ALIKE) for plot in ("lcvplot", "aicplot")),
    ]
    prelude = """exact <- function(..., ev = at) {
      call <- match.call(); call[[1]] <- quote(locfit); call$data <- quote(d); call$ev <- ev
      predict(eval(call, globalenv()), where = 'fitp', tr = identity) }"""
    return in_r("locfit", prelude, rows)


def mgcv_rows():
    def r(text, more="", tool="gam"):
        return f"fitted({tool}({text}, data = d{more and ', '}{more}))"

    def mean(text, family="normal", **options):
        return lambda: formula(text, family, **options).fit().mean()

    def parameter(name, text, family):
        return lambda: formula(text, family).fit().params[name]

    def both(row, y, r_family, family, r_shape, shape):
        """Return rows for the curve, and for the constants."""
        fit = f"m <- gam({y} ~ s(a), data = d, family = {r_family}, method = 'REML'); "
        ours = formula(f"{y} ~ lp(a)", family)
        return [
            (row, fit + "predict(m)", lambda: level(ours, None), ALIKE),
            *(
                (f"{row}: {name}", fit + text, lambda n=name: ours.fit().params[n][0], ALIKE)
                for text, name in zip(r_shape, shape, strict=True)
            ),
        ]

    def site_effects():
        with pm.Model():
            effect = pm.Normal("effect", 0, 0.5, shape=30)
            formula("sited ~ lp(a)").potential("f", D[:1], offset=effect[D["site"].to_numpy()])
            found = pm.find_MAP(jitter=False, progressbar=False, return_inferencedata=True)
        return found.posterior["effect"]

    counts, theta = "count_b ~ lp(a) + b", "m$family$getTheta(TRUE)"
    fit = "m <- gam(count_b ~ s(a) + b, poisson, d); "
    scales, extremes = "list(varying ~ s(a), ~ s(a))", "list(maximum ~ s(a), ~ 1, ~ 1)"
    varying = ["varying ~ lp(a)", "sigma ~ lp(a)"]
    random = "m <- gam(sited ~ s(a) + s(factor_site, bs = 're'), data = d, method = 'REML'); "
    ordinal = "m <- gam(level ~ s(a), data = d, family = ocat(R = 3)); "
    autoregression = "m <- gamm(series ~ s(time), correlation = corAR1(), data = d); "
    rows = [
        *(
            (t, r("count_b ~ s(a) + b", "family = poisson", t), mean(counts, "poisson"), ALIKE)
            for t in ("gam", "bam")
        ),
        ("s(a, b)", r("surface ~ s(a, b)"), mean("surface ~ lp(a, b, scale=False)"), ALIKE),
        ("te", r("surface ~ te(a, b)"), mean("surface ~ lp(a, b)"), ALIKE),
        (
            "cc",
            r("y ~ s(a, bs = 'cc')", "knots = list(a = c(0, 10))"),
            mean("y ~ lp(a, period=10)"),
            ALIKE,
        ),
        ("by = z", r("by_z ~ s(a, by = z)"), mean("by_z ~ lp(a, by=z)"), ALIKE),
        ("by = g", r("by_g ~ g + s(a, by = g)"), mean("by_g ~ lp(a, by=g)"), ALIKE),
        ("sp", r("y ~ s(a, sp = 0.05)"), mean("y ~ lp(a, span=0.6)"), ALIKE),
        ("select", r("y ~ s(a) + s(z)", "select = TRUE"), mean("y ~ lp(a) + lp(z)"), ALIKE),
        (
            "gaulss",
            f"1 / {r(scales, 'family = gaulss')}[, 2]",
            parameter("sigma", varying, "normal"),
            ALIKE,
        ),
        *both("nb", "over", "nb", "negative_binomial", [theta], ["alpha"]),
        *both(
            "scat", "heavy", "scat", "student_t", [f"{theta}[1]", f"{theta}[2]"], ["nu", "sigma"]
        ),
        *both("tw", "rain", "tw", "tweedie", [theta, "m$scale"], ["power", "phi"]),
        *both("betar", "share", "betar", "beta", [theta], ["nu"]),
        (
            "ocat: eta + 1",
            ordinal + "predict(m) + 1",
            parameter("eta", "level ~ lp(a)", "ordinal"),
            ALIKE,
        ),
        (
            "ocat: cutpoints + 1",
            f"{ordinal}{theta} + 1",
            lambda: formula("level ~ lp(a)", "ordinal").fit().params["cutpoints"][0],
            ALIKE,
        ),
        *(
            (
                f"gevlss: {name}",
                f"m <- {r(extremes, 'family = gevlss')}; {text}",
                parameter(name, "maximum ~ lp(a)", "gev"),
                ALIKE,
            )
            for name, text in {"mu": "m[, 1]", "sigma": "exp(m[1, 2])", "xi": "m[1, 3]"}.items()
        ),
        (
            "re: the curve",
            random + "predict(m, exclude = 's(factor_site)')",
            mean("sited ~ lp(a)", groups="site"),
            ALIKE,
        ),
        ("re: the effects", random + "tail(coef(m), 30)", site_effects, ALIKE),
        ("corAR1", autoregression + "fitted(m$gam)", mean("series ~ lp(time)"), ALIKE),
        (
            "corAR1: Phi",
            autoregression + "coef(m$lme$modelStruct$corStruct, FALSE)",
            lambda: formula("series ~ lp(time)").serial,
            ALIKE,
        ),
        *(
            (
                f"summary: {name}",
                f"{fit}summary(m)$p.table['b', {k}]",
                lambda name=name: formula(counts, "poisson").fit().coefficients()[name].iloc[-1],
                ALIKE,
            )
            for k, name in enumerate(["estimate", "se"], 1)
        ),
        (
            "terms",
            fit + "predict(m, type = 'terms')[, 's(a)']",
            lambda: formula(counts, "poisson").fit().band("lp(a)").estimate,
            ALIKE,
        ),
    ]
    return in_r("mgcv", "d$factor_site <- factor(d$site)", rows)


def gamlss_rows():
    def family(code, y, name, **ours):
        """Return a row for each parameter of fits that are linear in a, which are the same."""
        fit = f"m <- fit({y} ~ a, family = {code}); " + "".join(
            f"{p} <- m${p}.fv; " for p in ("mu", "sigma", "nu", "tau")
        )
        model = formula(f"{y} ~ a", name)
        return [
            (f"{code}: {p} = {text}", fit + text, lambda p=p: model.fit().params[p], SAME)
            for p, text in ours.items()
        ]

    def ranks():
        names = ["normal", "gamma", "lognormal"]
        table = ll.select(["positive ~ lp(a)"], D, family=names).table.set_index("family")
        return (elpd := table["elpd"][names]) - elpd.max()

    plain = {"mu": "mu", "sigma": "sigma"}
    scale = "fitted(fit(varying ~ pb(a), sigma.formula = ~ pb(a)), '{}')"
    varying, growth = formula(["varying ~ lp(a)", "sigma ~ lp(a)"]), local("growth", "box_cox_t")
    # Given a column called y, lms would fit that one.
    lms = "few <- d[c('a', 'growth')]; chart <- lms(growth, a, data = few, families = 'BCTo'); "
    rows = [
        *((f"pb: {p}", scale.format(p), lambda p=p: varying.fit().params[p], ALIKE) for p in plain),
        *family("NO", "y", "normal", **plain),
        *family("LOGNO", "positive", "lognormal", **plain),
        *family("TF", "heavy", "student_t", **plain, nu="nu"),
        *family("BCCGo", "growth", "box_cox_normal", **plain, nu="nu"),
        *family("BCTo", "growth", "box_cox_t", **plain, nu="nu"),
        *family("GA", "positive", "gamma", mu="mu", alpha="1 / sigma^2"),
        *family("NBI", "over", "negative_binomial", mu="mu", alpha="1 / sigma"),
        *family("ZIP", "zeros", "zero_inflated_poisson", mu="mu", psi="1 - sigma"),
        (
            "BCCG",
            "fitted(fit(growth ~ a, family = BCCG))",
            lambda: formula("growth ~ a", "box_cox_normal").fit().params["mu"],
            UNLIKE,
        ),
        (
            "lms, centiles",
            lms + "t(centiles.pred(chart, xname = 'a', xvalues = at, cent = c(3, 50, 97))[, -1])",
            lambda: growth.fit(AT).ppf([0.03, 0.5, 0.97]),
            ALIKE,
        ),
        (
            "z.scores",
            lms + "z.scores(chart, d$growth, d$a)",
            lambda: growth.fit(D["a"]).zscore(D["growth"]),
            ALIKE,
        ),
        (
            "GAIC",
            "v <- sapply(c('NO', 'GA', 'LOGNO'), function(f)"
            " -GAIC(fit(positive ~ pb(a), family = f)) / 2); v - max(v)",
            ranks,
            ALIKE,
        ),
    ]
    prelude = "fit <- function(...) gamlss(..., data = d, c.crit = 1e-7, n.cyc = 500)"
    return in_r("gamlss", prelude, rows)


def mgwr_rows():
    from mgwr.gwr import GWR, MGWR
    from mgwr.sel_bw import Sel_BW
    from spglm.family import Binomial, Poisson

    data = D[:250].assign(count=D["count"] + 1)  # With a zero, mgwr's deviance is NaN.
    places, z, exposure = data[["a", "b"]], data[["z"]], data["n"]

    def theirs(y, bw=80, where=places, **options):
        arrays = (a.to_numpy(float) for a in (where, data[[y]], z))
        return GWR(*arrays, bw, n_jobs=1, **options).fit(tol=1e-10)

    def ours(y, family="normal", where=places, **options):
        usual = {"regressors": z, "degree": 0, "kernel": "bisquare", "scale": False}
        size = {} if "bandwidth" in options else {"neighbors": 80}
        return ll.LocalLikelihood(where, data[y], family, **usual | size | options)

    def effects(*arguments, **options):
        return lambda: ours(*arguments, **options).fit().effects.to_dataarray()[0]

    def errors(model):
        return lambda: model.fit().standard_errors("model").to_dataarray()[0]

    def multiscale():
        text = "by_z ~ lp(a, b, scale=False) + lp(a, b, scale=False, by=z)"
        return ll.LocalLikelihood.from_formula(text, data).fit().mean()

    arrays = places.to_numpy(), data[["by_z"]].to_numpy(), z.to_numpy()
    several = Sel_BW(*arrays, multi=True, n_jobs=1)
    several.search(multi_bw_min=[10])
    searched = theirs("by_z", Sel_BW(*arrays, n_jobs=1).search())
    normal, shared = theirs("by_z"), ours("by_z", shared=["sigma"])
    counts = theirs("count", family=Poisson(), offset=data[["n"]].to_numpy(float))
    poisson = ours("count", "poisson", offset=np.log(exposure))
    chances, globe = theirs("event", 150, family=Binomial()), data[["lon", "lat"]]
    chosen = ours("by_z", neighbors=None)
    return [
        ("GWR", normal.params, effects("by_z"), SAME),
        ("Gaussian", normal.params, effects("by_z", shared=["sigma"]), SAME),
        ("Gaussian bse", normal.bse, errors(shared), (UNLIKE[0], ALIKE[1])),
        ("Gaussian bse, not shared", normal.bse, errors(ours("by_z")), UNLIKE),
        ("Poisson, offset", counts.params, lambda: poisson.fit().effects["mu"], SAME),
        ("Poisson bse", counts.bse, errors(poisson), SAME),
        ("Binomial", chances.params, effects("event", "bernoulli", neighbors=150), SAME),
        ("Binomial bse", chances.bse, errors(ours("event", "bernoulli", neighbors=150)), SAME),
        ("fixed", theirs("by_z", 2.5, fixed=True).params, effects("by_z", bandwidth=2.5), SAME),
        (
            "spherical",
            theirs("by_z", where=globe, spherical=True).params,
            effects("by_z", where=globe, distance="great_circle"),
            SAME,
        ),
        ("search: fit", searched.predy, lambda: chosen.fit().mean(regressors=z), ALIKE),
        ("search: bw", searched.model.bw, lambda: chosen.span * len(data), ALIKE),
        (
            "predy",
            counts.predy,
            lambda: poisson.fit().mean(regressors=z, offset=np.log(exposure)),
            SAME,
        ),
        ("tr_S", counts.tr_S, lambda: poisson.diagnostics()["df"], SAME),
        (
            "global_deviance",
            counts.global_deviance,
            lambda: poisson.diagnostics()["deviance"],
            SAME,
        ),
        ("aicc", counts.aicc, lambda: poisson.diagnostics()["deviance_aicc"], SAME),
        ("Gaussian tr_S", normal.tr_S, lambda: shared.diagnostics()["df"] - 1, SAME),
        ("MGWR", MGWR(*arrays, several, n_jobs=1).fit().predy, multiscale, ALIKE),
    ]


def gap(theirs, ours):
    theirs, ours = np.ravel(theirs), np.ravel(ours)
    unit = theirs.std() if np.ptp(theirs) > 1e-9 else abs(theirs[0])
    return np.sqrt(np.mean((ours - theirs) ** 2)) / unit


PEERS = {"locfit": locfit_rows, "mgcv": mgcv_rows, "gamlss": gamlss_rows, "mgwr": mgwr_rows}

if __name__ == "__main__":
    wrong = 0
    with ll.options(progress=False, threads=1):
        for peer in sys.argv[1:] or PEERS:
            for row, theirs, ours, (least, most) in PEERS[peer]():
                holds = least <= (found := gap(theirs, ours())) <= most
                wrong += not holds
                print(
                    f"{peer:8}{row:34}{found:9.2g}  {'' if holds else 'NOT AS STATED'}", flush=True
                )
    sys.exit(wrong > 0)
