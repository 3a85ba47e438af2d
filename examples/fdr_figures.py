"""The lecture's two FDR figures: the t-test's table against probes, and Relief."""

from figures import panels, save

from clop import *


def ranked(model, name):
    return train(model, load_challenge(name).train)[1]


left, right = panels(1, 2, (10, 3.9))
tests = {"analytic": ranked(Ttest, "dexter"), "probes": ranked(probe(Ttest), "dexter")}
plot_fdr(tests, left, top=5000, is_probe=load_challenge("dexter").is_probe)
left.set_title("Ttest on Dexter: analytic against probe")
plot_fdr({"Madelon": ranked(probe(relief), "madelon"), "Dexter": ranked(probe(relief), "dexter")}, right, top=5000)
right.set_title("Relief with probes: Madelon has 20 real features")
save(left, "fdr.png")
