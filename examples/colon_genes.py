"""Gene selection on Alon et al.'s colon data (62 x 2,000), with the selection inside cross-validation."""

import os
from pathlib import Path

from figures import panels, save

from clop import *

d = load_data(Path(os.environ.get("CLOP_DATA", "."), "files", "Colon.arff"), positive="Tumor")
SELECTORS = {"s2n": s2n, "RFE": xrfe("div2=0"), "L2-AROM": l2_arom, "lasso": embedded(lasso)}


def model(selector):
    return chain([take_log, normalize("center"), standardize, selector, svc("shrinkage=10;balance")])


(curves, grid), (roc, frequencies) = panels(2, 2, (11, 8))
at_16 = {}
for name, selector in SELECTORS.items():
    outputs, _ = train(cv(param(model(selector), "f_max", [2, 4, 8, 16, 32, 64]), "folds=10;repeats=3"), d)
    plot_curve(outputs, curves, label=name)
    at_16[name] = outputs[3]
    print(f"{name:8} 16 genes: BER {get_mean(outputs[3])}")
plot_roc(at_16, roc).set_title("16 genes")
plot_grid(
    train(cv(param(model(s2n), {"f_max": [4, 16, 64, 256], "shrinkage": [0.1, 10, 1000]}), "folds=10"), d)[0], grid
)
grid.set_title("s2n")
plot_stability(stability(model(s2n("f_max=16")), d), frequencies, top=15)
save(curves, "colon.png")
