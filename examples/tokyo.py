"""Geographically weighted Poisson regression of mortality in Tokyo (Nakaya and others, 2005)."""

import libpysal
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import locallik_pm as ll

data = pd.read_csv(libpysal.examples.get_path("Tokyomortality.csv"))
model = ll.LocalLikelihood(
    data[["X_CENTROID", "Y_CENTROID"]] / 1000,
    data["db2564"],
    "poisson",
    offset=np.log(data["eb2564"]),
    regressors=data[["OCC_TEC", "OWNH", "POP65", "UNEMP"]],
    kernel="bisquare",
    neighbors=100,
    degree=0,
    scale=False,
)
fit = model.fit()
print(fit, fit.summary().round(3), sep="\n\n")

figure, axes = plt.subplots(1, 2, figsize=(12.5, 4.8), layout="constrained")
for ax, regressor in zip(axes, ["OCC_TEC", "UNEMP"], strict=True):
    fit.plot(regressor, ax=ax)
figure.savefig("tokyo.png", dpi=90)
