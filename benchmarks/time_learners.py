"""The other learners, selectors and transforms, beside scikit-learn's."""

import numpy as np
from harness import *
from sklearn import decomposition, linear_model, neighbors, preprocessing, svm
from sklearn import ensemble as forests
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import RFE, SequentialFeatureSelector, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeClassifier

from clop import *


def regression(rows, width):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return data(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + 0.2 * random.normal(size=rows))


def selectors():
    d = train(standardize, dataset("Colon"))[0]
    X, y = arrays(d)
    ours = lambda: get_fidx(fit(xrfe(svc(shrinkage=0, C=1, tol=1e-3), div2=0, f_max=50), d))
    peer = lambda: RFE(svm.SVC(kernel="linear"), n_features_to_select=50).fit(X, y).get_support(indices=True)
    race("xrfe, one at a time", "Colon", "RFE(SVC)", ours, peer, overlapping(0.7), 30, slow_peer=True)
    d = d[:, get_fidx(fit(s2n(f_max=100), d))]
    X, y = arrays(d)
    for model, estimator, loss_name, scoring in (
        (
            kridge(shrinkage=1),
            KernelRidge(kernel="poly", degree=1, gamma=1, coef0=1),
            "quadratic_loss",
            "neg_mean_squared_error",
        ),
        (svc(shrinkage=0, C=1, tol=1e-3), svm.SVC(kernel="linear"), "ber", "balanced_accuracy"),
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
            overlapping(0.8),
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
        race(
            "kridge, 11 shrinkages",
            f"synthetic {rows:,} x 10",
            "GridSearchCV(KernelRidge)",
            ours,
            lambda: search.fit(X, y).predict(X[:100]),
            close(0.15),
            5,
        )
    for rows, width in ((3000, 10), (8000, 60)):
        d, name = regression(rows, width), f"synthetic {rows:,} x {width}"
        X, y = arrays(d)
        ours = lambda: test(fit(svr(degree=0, gamma=1 / width, tol=1e-3), d), d[:100]).X
        race("svr", name, "SVR", ours, lambda: svm.SVR(gamma=1 / width).fit(X, y).predict(X[:100]), close(0.01), 2)
        ours = lambda: test(fit(one_class_svm(gamma=1 / width, nu=0.2, tol=1e-3), d), d[:100]).X
        peer = lambda: svm.OneClassSVM(gamma=1 / width, nu=0.2).fit(X).decision_function(X[:100])
        race("one_class_svm", name, "OneClassSVM", ours, peer, close(0.01), 2)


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
    """Training, then the outputs on the training data, which `train` always gives."""
    sets = {
        "Colon": train(standardize, dataset("Colon"))[0],
        "synthetic 5,000 x 100": synthetic(5000, 100),
        "PCMAC": train(normalize, dataset("PCMAC"))[0],
    }
    fifty_stumps = {"n_estimators": 50, "learning_rate": 0.3, "max_depth": 1, "random_state": 0}
    for name, d in sets.items():
        (X, y), is_sparse = arrays(d), sparse.issparse(d.X)
        penalty, mtry = fit(lasso, d).chosen_shrinkage, round(d.shape[1] ** 0.5)
        pairs = [
            (lasso(shrinkage=penalty, tol=1e-3), linear_model.Lasso(penalty / len(d)), 0.98),
            (logistic(tol=1e-3), linear_model.LogisticRegression(max_iter=1000), 0.99),
            (
                logistic(penalty="l1", shrinkage=penalty / 2, tol=1e-3),
                linear_model.LogisticRegression(l1_ratio=1, alpha=penalty / 2, solver="liblinear"),
                0.95,
            ),
            (kridge(shrinkage=1, coef0=0), linear_model.Ridge(fit_intercept=False), 0.99),
            (  # in three passes neither side converges or gives up, so both give the mean over the same steps
                perceptron(maxiter=3, coef0=0),
                linear_model.SGDClassifier(
                    "perceptron",
                    penalty=None,
                    learning_rate="constant",
                    eta0=1,
                    average=True,
                    max_iter=3,
                    fit_intercept=False,
                    tol=None,
                    shuffle=False,
                ),
                0.99,
            ),
            (knn(k=5), neighbors.KNeighborsClassifier(5), 0.97),
            (tree(), DecisionTreeClassifier(random_state=0), 0.99),
            (rf(units=30), forests.RandomForestClassifier(30, max_features=mtry, random_state=0), 0.6),
            (extra_trees(units=30), forests.ExtraTreesClassifier(30, max_features=mtry, random_state=0), 0.99),
            (logitboost(), forests.GradientBoostingClassifier(**fifty_stumps), 0.99),
            (bagging(units=5), forests.BaggingClassifier(n_estimators=5), 0.85),
            (
                neural("shrinkage=1e-14"),
                MLPRegressor(
                    hidden_layer_sizes=(10,),
                    activation="tanh",
                    solver="lbfgs",
                    alpha=1e-14,
                    max_iter=100,
                    random_state=0,
                ),
                0.99,
            ),
            (
                calibrated(logistic(tol=1e-3)),
                CalibratedClassifierCV(linear_model.LogisticRegression(), cv=folds_of(calibrated(), d), ensemble=False),
                0.95,
            ),
            *([] if is_sparse else [(naive(), GaussianNB(), 0.8)]),
        ]
        for model, peer, agreement in pairs:
            label = model.name + " l1" * (model.settings().get("penalty") == "l1")
            race(
                label,
                name,
                type(peer).__name__,
                lambda: train(model, d[:])[0].X > 0,
                lambda: peer.fit(X, y).predict(X) > 0,
                mostly(agreement),
                0.9,
            )
        transforms = [
            (standardize(center=not is_sparse), preprocessing.StandardScaler(with_mean=not is_sparse)),
            (normalize(), preprocessing.Normalizer()),
            (binarize(), preprocessing.Binarizer()),
            (impute(), SimpleImputer()),
            (variance(w_min=0), VarianceThreshold()),
            (pc_extract(f_max=10), decomposition.PCA(10, whiten=True, random_state=0)),
            *([(tfidf(), TfidfTransformer(norm=None))] if is_sparse else []),
        ]
        for model, peer in transforms:
            factor = (len(d) - 1) ** 0.5 if isinstance(model, pc_extract) else 1
            same_norm = lambda a, b: close()(
                factor**2 * (a**2).sum(), (b.power(2) if sparse.issparse(b) else b**2).sum()
            )
            race(
                model.name,
                name,
                type(peer).__name__,
                lambda: train(model, d[:])[0].X,
                lambda: peer.fit_transform(X),
                same_norm,
                0.9,
            )


def main():
    heading("Learners and selectors")
    selectors()
    kernel_machines()
    least_squares()
    target_coding()
    others()
