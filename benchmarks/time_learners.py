"""The other learners, selectors and transforms, beside scikit-learn's."""

import numpy as np
from harness import *
from sklearn import decomposition, linear_model, neighbors, preprocessing, svm
from sklearn import ensemble as forests
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SequentialFeatureSelector, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from clop import *

TOL = svc().tol  # ours, which the peers are given too


def regression(rows, width):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return data(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + 0.2 * random.normal(size=rows))


def selectors():
    d = train(standardize, dataset("Colon"))[0]
    d = d[:, get_fidx(fit(s2n(f_max=100), d))]
    X, y = arrays(d)
    for model, estimator, loss_name, scoring in (
        (
            kridge(shrinkage=1),
            KernelRidge(kernel="poly", degree=1, gamma=1, coef0=1),
            "quadratic_loss",
            "neg_mean_squared_error",
        ),
        (svc(shrinkage=0, C=1), svm.SVC(kernel="linear", tol=TOL), "ber", "balanced_accuracy"),
    ):
        wrapper = forward(model, f_max=5, loss=loss_name)
        peer = SequentialFeatureSelector(estimator, n_features_to_select=5, scoring=scoring, cv=folds_of(wrapper, d))
        ours, theirs = lambda: get_fidx(fit(wrapper, d)), lambda: peer.fit(X, y).get_support(indices=True)
        race(
            f"forward({model.name}), 5 picks",
            "Colon, 100 genes",
            "SequentialFeatureSelector",
            ours,
            theirs,
            overlapping(1),
            10,
            slow_peer=True,
        )


def kernel_machines():
    for rows in (200, 2000):
        d, shrinkages = regression(rows, 10), list(10.0 ** np.arange(-7, 4))
        X, y = arrays(d)
        ours = lambda: test(fit(kridge(degree=0, gamma=0.05, shrinkage=shrinkages), d), d[:100]).X
        search = GridSearchCV(
            KernelRidge(kernel="rbf", gamma=0.05), {"alpha": shrinkages}, scoring="neg_mean_squared_error"
        )
        # We leave one out and the peer has five folds, so our outputs are held against its fit at our choice.
        chosen = fit(kridge(degree=0, gamma=0.05, shrinkage=shrinkages), d).chosen_shrinkage
        right = KernelRidge(chosen, kernel="rbf", gamma=0.05).fit(X, y).predict(X[:100])
        race(
            "kridge, 11 shrinkages",
            f"synthetic {rows:,} x 10",
            "GridSearchCV(KernelRidge)",
            ours,
            lambda: search.fit(X, y).predict(X[:100]),
            lambda ours, _: close()(ours, right),
            5,
        )
    for rows, width in ((3000, 10), (8000, 60)):
        d, name = regression(rows, width), f"synthetic {rows:,} x {width}"
        X, y = arrays(d)
        ours = lambda: test(fit(svr(degree=0, gamma=1 / width), d), d[:100]).X
        race(
            "svr",
            name,
            "SVR",
            ours,
            lambda: svm.SVR(gamma=1 / width, tol=TOL).fit(X, y).predict(X[:100]),
            close(1e-4),
            2,
        )
        ours = lambda: test(fit(one_class_svm(gamma=1 / width, nu=0.2), d), d[:100]).X
        peer = lambda: svm.OneClassSVM(gamma=1 / width, nu=0.2, tol=TOL).fit(X).decision_function(X[:100])
        race("one_class_svm", name, "OneClassSVM", ours, peer, close(1e-4), 2)


def least_squares():
    shrinkages = list(10.0 ** np.arange(-3, 5))
    for rows, width in ((200, 2000), (20_000, 100)):
        d = regression(rows, width)
        X, y = arrays(d)
        ours = lambda: test(fit(lssvm(shrinkage=shrinkages), d), d[:100]).X
        peer = lambda: linear_model.RidgeCV(shrinkages).fit(X, y).predict(X[:100])
        race("lssvm, 8 shrinkages", f"synthetic {rows:,} x {width:,}", "RidgeCV", ours, peer, close(), 0.9)


def target_coding():
    random = np.random.default_rng(0)
    X = random.integers(200, size=(50_000, 20)).astype(float)
    y = np.sin(X[:, 0]) + random.normal(size=len(X))
    d, encoder = data(X, y, categorical=True), preprocessing.TargetEncoder(target_type="continuous", smooth=0.0)

    def peer():
        encoder.fit_transform(X, y)  # cross-fitted, as `train` is; the folds differ, so the test outputs are compared
        return encoder.transform(X[:100])

    ours = lambda: test(fit(code_categorical, d), d[:100]).X
    race("code_categorical", "synthetic 50,000 x 20", "TargetEncoder", ours, peer, close(), 0.9)


def others():
    """Training, then the outputs on the training data. `time_defaults.py` races the learners that have no twin."""
    sets = {"Colon": train(standardize, dataset("Colon"))[0], "PCMAC": train(normalize, dataset("PCMAC"))[0]}
    sets |= {f"synthetic {m:,} x {n}": synthetic(m, n) for m, n in shapes("learners", 1, (2000, 6000), (50, 200))}
    fifty_stumps = {"n_estimators": 50, "learning_rate": 0.3, "max_depth": 1, "random_state": 0}
    for name, d in sets.items():
        (X, y), is_sparse = arrays(d), sparse.issparse(d.X)
        penalty, mtry = fit(lasso, d).chosen_shrinkage, round(d.shape[1] ** 0.5)
        # The same model, with its decision values; where a peer stops early by default, it gets our tol.
        value, decision = "predict", "decision_function"
        exact = [
            (lasso(shrinkage=penalty), linear_model.Lasso(penalty / len(d), tol=TOL, max_iter=10**5), value),
            (logistic(), linear_model.LogisticRegression(tol=TOL / 100, max_iter=1000), decision),
            (kridge(shrinkage=1, coef0=0), linear_model.Ridge(fit_intercept=False, tol=TOL), value),
        ]
        for model, peer, read in exact:
            ours, theirs = lambda: train(model, anew(d))[0].X, lambda: getattr(peer.fit(X, y), read)(X)
            race(model.name, name, type(peer).__name__, ours, theirs, close(2e-3), 0.9)
        # These break ties or draw at random, so their classes are compared.
        pairs = [
            (knn(k=5), neighbors.KNeighborsClassifier(5), 0.97),
            (tree(), DecisionTreeClassifier(random_state=0), 0.99),
            (rf(units=30), forests.RandomForestClassifier(30, max_features=mtry, random_state=0), 0.95),
            (extra_trees(units=30), forests.ExtraTreesClassifier(30, max_features=mtry, random_state=0), 0.99),
            (logitboost(), forests.GradientBoostingClassifier(**fifty_stumps), 0.99),
        ]
        for model, peer, agreement in pairs:
            ours, theirs = lambda: test(fit(model, d), X).X > 0, lambda: peer.fit(X, y).predict(X) > 0
            race(model.name, name, type(peer).__name__, ours, theirs, mostly(agreement), 0.9)
        transforms = [
            (standardize(center=not is_sparse), preprocessing.StandardScaler(with_mean=not is_sparse)),
            (normalize(), preprocessing.Normalizer()),
            (binarize(), preprocessing.Binarizer()),
            (impute(), SimpleImputer()),
            (variance(w_min=0), VarianceThreshold()),
            (pc_extract(f_max=10), decomposition.PCA(10, whiten=True, svd_solver="arpack", random_state=0)),
            *([(tfidf(), TfidfTransformer(norm=None))] if is_sparse else []),
        ]
        for model, peer in transforms:

            def agree(ours, theirs):
                ours, theirs = (sparse.csr_array(part).toarray() for part in (ours, theirs))
                if model.name == "pc_extract":  # each component up to its sign and the peer's unit
                    return close(1e-4)(np.abs(ours) * (len(d) - 1) ** 0.5, np.abs(theirs))
                if model.name == "variance":  # best first
                    ours = ours[:, np.argsort(get_fidx(fit(model, d)))]
                return close()(ours, theirs)

            ours, theirs = lambda: train(model, anew(d))[0].X, lambda: peer.fit_transform(X)
            race(model.name, name, type(peer).__name__, ours, theirs, agree, 0.9)


def main():
    heading("Learners and selectors")
    selectors()
    kernel_machines()
    least_squares()
    target_coding()
    others()
