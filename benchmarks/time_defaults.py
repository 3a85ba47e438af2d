"""Every supervised learner at its defaults, beside scikit-learn's counterpart: held-out error, and time to predict."""

import os
import warnings

from harness import heading, row, timed
from real_tables import NAMES, REAL_TARGETS, split
from scipy import sparse
from sklearn import calibration, ensemble, linear_model, metrics, naive_bayes, neighbors, neural_network, svm
from sklearn import tree as trees

import clop

SEEDED = {"random_state": 0}
# Ours: (the classifier, the regressor). Where our default is CLOP's, the counterpart is given the same model.
COUNTERPARTS = {
    "svc": (svm.LinearSVC(C=500, **SEEDED), None),
    "svc('degree=0;gamma=[]')": (svm.SVC(), None),
    "svr": (None, svm.SVR(kernel="linear")),
    "kridge": (linear_model.RidgeClassifierCV(), linear_model.RidgeCV()),
    "lssvm": (linear_model.RidgeClassifierCV(), linear_model.RidgeCV()),
    "logistic": (linear_model.LogisticRegression(), None),
    "klogistic": (linear_model.LogisticRegressionCV(), None),
    "lasso": (None, linear_model.Lasso()),
    "l1svm": (svm.LinearSVC(penalty="l1", **SEEDED), None),
    "perceptron": (linear_model.Perceptron(), None),
    "naive": (naive_bayes.GaussianNB(), None),
    "zarbi": (neighbors.NearestCentroid(), None),
    "knn": (neighbors.KNeighborsClassifier(1), neighbors.KNeighborsRegressor(1)),
    "neural": (neural_network.MLPClassifier(**SEEDED), neural_network.MLPRegressor(**SEEDED)),
    "tree": (trees.DecisionTreeClassifier(**SEEDED), trees.DecisionTreeRegressor(**SEEDED)),
    "rf": (ensemble.RandomForestClassifier(**SEEDED), ensemble.RandomForestRegressor(**SEEDED)),
    "extra_trees": (ensemble.ExtraTreesClassifier(**SEEDED), ensemble.ExtraTreesRegressor(**SEEDED)),
    "bagging": tuple(cls(n_estimators=50, **SEEDED) for cls in (ensemble.BaggingClassifier, ensemble.BaggingRegressor)),
    "gentleboost(tree('depth=1'))": (ensemble.AdaBoostClassifier(**SEEDED), None),
    "logitboost": (ensemble.GradientBoostingClassifier(**SEEDED), None),
    "calibrated": (calibration.CalibratedClassifierCV(svm.LinearSVC(C=500, **SEEDED), ensemble=False), None),
}


def error(predicted, truth, is_real):
    """In percent: the balanced error rate, or for a real target the squared error over the variance."""
    return 100 * (1 - (metrics.r2_score if is_real else metrics.balanced_accuracy_score)(truth, predicted))


def cell(model, peer, name):
    (X, new, y, truth), is_real = split(name), name in REAL_TARGETS
    task = "regression" if is_real else "classification"
    needs_dense = sparse.issparse(X) and isinstance(peer, naive_bayes.GaussianNB)

    def theirs():
        return peer.fit(X.toarray(), y).predict(new.toarray()) if needs_dense else peer.fit(X, y).predict(new)

    def ours():
        return clop.predict(clop.train(model, clop.data(X, y, task=task))[1], new)

    with warnings.catch_warnings(action="ignore"):
        ours()  # loads any compiled loop
    (our_time, our_answer), (their_time, their_answer) = timed(ours, warm_up=False), timed(theirs, warm_up=False)
    errors = " / ".join(f"{error(answer, truth, is_real):.1f}" for answer in (our_answer, their_answer))
    return f"{errors}, {float(f'{their_time / our_time:.2g}'):g}x"


def main():
    heading("Defaults beside scikit-learn's", ("our error / theirs, and how much faster we are", *NAMES))
    for text, peers in COUNTERPARTS.items():
        if text in os.environ.get("LEARNERS", " ".join(COUNTERPARTS)).split():
            chosen = (peers[name in REAL_TARGETS] for name in NAMES)
            cells = [
                "-" if peer is None else cell(clop.parse(text), peer, name)
                for peer, name in zip(chosen, NAMES, strict=True)
            ]
            row(f"`{text}`", *cells)
