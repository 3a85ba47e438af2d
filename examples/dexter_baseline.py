"""The lecture's Dexter baseline, beside ours."""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

from clop import *
from clop.io.challenge_sources import ChallengeUnavailable

my_classif = svc(["coef0=1", "degree=1", "gamma=0", "shrinkage=0.5"])
my_model = chain([s2n("f_max=300"), normalize, my_classif])

COLUMNS = ("%feat", "%probe", "train BER%", "valid BER%", "test BER%", "train AUC", "valid AUC", "test AUC")
LECTURE = ("1.5", "16.33", "0.33", "7.00", "5", "1.000", "0.982", "0.988")


def stand_in(seed):
    """Synthetic word counts of Dexter's size: Zipf frequencies, and 200 words that lean towards a class."""
    rank, y = np.arange(20_000), np.repeat([1, -1], 150)
    lean = np.where((rank % 5 == 0) & (rank < 1000), np.where(rank % 10, 0.6, -0.6), 0)
    counts = np.random.default_rng(seed).poisson(12 / (rank + 10) * (1 + np.outer(y, lean)))
    return data(sparse.csr_array(counts), y)


def results(training, validation, is_probe=None):
    outputs, trained = train(my_model, training)
    valid, kept = test(trained, validation), get_fidx(trained)
    features = f"{100 * len(kept) / training.shape[1]:.1f}"
    probes = "-" if is_probe is None else f"{100 * is_probe[kept].mean():.2f}"
    errors, areas = (f"{100 * ber(o):.2f}" for o in (outputs, valid)), (f"{auc(o):.3f}" for o in (outputs, valid))
    return (features, probes, *errors, "-", *areas, "-"), valid


def show(label, cells):
    print(f"{label:<10}" + "".join(f"{cell:>11}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="PATH", help="Dexter's folder or zip file; with it there is no stand-in")
    path = parser.parse_args().data
    try:
        D = load_challenge(Path(path) if path else "dexter")
    except ChallengeUnavailable as error:
        print(f"{error}.\nUntil then, here is the same model on SYNTHETIC data of Dexter's size.\n")
        show("synthetic", COLUMNS)
        show("synthetic", results(stand_in(0), stand_in(1))[0])
        return
    if D.valid is None or D.valid.Y is None:
        sys.exit(f"The validation part is incomplete: put {D.name}_valid.data and .labels beside the .param file.")
    cells, valid = results(D.train, D.valid, D.is_probe)
    print(f"{my_model} on {D.name}\n")
    show("", COLUMNS)
    if D.name == "dexter":
        show("lecture", LECTURE)
    show("clop", cells)
    print(f"\nThe validation BER has an error bar of {error_bar(valid):.2%}.")
    print("The test columns cannot be recomputed: the test labels are not public.")
    if D.is_probe is None:
        print(f"%probe needs {D.name}_feat.labels, which is not beside the data and could not be downloaded.")
    else:
        print("%probe is the share of the selected features that the organisers planted as decoys.")


if __name__ == "__main__":
    try:
        main()
    except ClopError as error:
        sys.exit(str(error))
