"""The share of Georgia's adults with a degree, by county: each effect at a scale of its own.

The data are those of Fotheringham, Brunsdon and Charlton (2002), as libpysal ships them.
"""

import libpysal
import matplotlib.pyplot as plt
import pandas as pd

import locallik_pm as ll

data = pd.read_csv(libpysal.examples.get_path("GData_utm.csv"))
surfaces = [f"lp(X, Y, scale=False, by={by})" for by in ("None", "PctFB", "PctBlack", "PctRural")]
model = ll.LocalLikelihood.from_formula("PctBach ~ " + " + ".join(surfaces), data)
fit = model.fit()
print(fit.summary())

for ax in fit.plot_terms():
    ax.set(aspect="equal", xticks=[], yticks=[], xlabel="", ylabel="")
plt.savefig("multiscale_map.png")
