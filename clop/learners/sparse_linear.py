"""Linear learners whose 1-norm penalty sets most weights to zero."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.core.option_text import unquote
from clop.core.sharing import by_groups
from clop.learners.base import Learner, each_against_rest, example_weights, tol_field
from clop.numerics.arrays import Array, best_first
from clop.numerics.one_norm import OneNormProblem
from clop.numerics.paths import Path, cross_validate
from clop.numerics.svm.linear_programme import one_norm_machine

BY_FOLDS = "cv"


class SparseLinear(Learner, abstract=True, takes_weights=True):
    """`get_fidx` gives the features with a weight, heaviest first; `embedded(...)` makes a selector of it."""

    balance: Flag = balance_field()

    def _features_used(self) -> Array | None:
        weights = np.abs(self._weights())
        return best_first(weights, int(np.count_nonzero(weights)))


def shrinkage_field(help: str, above: bool) -> Any:
    """A number, [] or cv."""
    field = number(None, f"{help}; cv chooses it by inner folds", 0, above=above)

    def convert(value: Any) -> Any:
        return (
            BY_FOLDS if isinstance(value, str) and unquote(value).strip().lower() == BY_FOLDS else field.convert(value)
        )

    return replace(field, convert=convert, allowed=f"{field.allowed} or cv")


class PathLearner(SparseLinear, abstract=True):
    """Has a 1-norm penalty, so that a grid over `shrinkage` is solved as one path."""

    _is_logistic: ClassVar[bool] = False
    shrinkage: Any = shrinkage_field("the penalty; [] takes 5% of the one that leaves no feature", above=True)
    tol: float = tol_field("violation of optimality, over the penalty")
    l1_ratio: float = number(
        1, "the 1-norm's share of the penalty; the rest is a ridge, as in the elastic net", 0, 1, above=True
    )
    folds: int = count(10, "for shrinkage=cv", 2)
    seed: int | None = seed_field()

    @property
    def _has_one_norm(self) -> bool:
        return True

    def _problem(self, d: data) -> OneNormProblem:
        y, weights = (d.y > 0) * 1.0 if self._is_logistic else d.y, example_weights(d, self.balance)
        return OneNormProblem(d.X, y, weights, self._is_logistic, d.weights, 1 / self.l1_ratio - 1)

    def fit(self, d: data) -> dict[str, Any]:
        problem = self._problem(d)
        if self.shrinkage == BY_FOLDS:
            return self._chosen_by_folds(problem, d)
        if shrinkage := self.shrinkage:
            problem.solve(shrinkage * self.l1_ratio, self.tol)
        else:
            shrinkage = problem.solve_automatically(self.tol) / self.l1_ratio
        W, b0 = problem.model()
        return {"W": W, "b0": b0, "chosen_shrinkage": shrinkage}

    def _chosen_by_folds(self, problem: OneNormProblem, d: data) -> dict[str, Any]:
        design = d.rows.design
        if design.unit_count < 2:
            raise ClopValueError(f"{self.name}: shrinkage=cv needs two examples, in different groups; give a number")
        fold = design.folds(min(self.folds, design.unit_count), True, (self.seed or 0, 0), self.name)
        if self._is_logistic and any(np.ptp(problem.y[fold != k]) == 0 for k in range(fold.max() + 1)):
            raise ClopValueError(f"{self.name}: shrinkage=cv needs two examples of each class, in different groups")
        found = cross_validate(problem, problem.usual_penalties(), fold, self.tol)
        shrinkages = found.penalties / self.l1_ratio
        path = {"path_shrinkages": shrinkages, "path_weights": found.W, "path_losses": found.losses}
        b0 = float(problem.as_given(*found.chosen)[0])
        return {"W": found.chosen.W[0], "b0": b0, "chosen_shrinkage": float(shrinkages[found.best]), **path}

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        others = [name for name in cls.fields() if name != "shrinkage"]

        def path_of(model: Self) -> Hashable:
            is_on_a_path = model._has_one_norm and isinstance(model.shrinkage, float) and not d.rows.has_weightless
            return tuple(map(model.__dict__.get, others)) if is_on_a_path else id(model)

        def trained(alike: list[Self]) -> list[tuple[Any, Self]]:
            if len(alike) == 1 or not isinstance(path_of(alike[0]), tuple):
                return [model.train(d) for model in alike]
            with alike[0]._reporting():
                return cls._along_a_path(alike, alike[0]._admit(d))

        return by_groups(models, path_of, trained)

    @classmethod
    def _along_a_path(cls, models: list[Self], d: data) -> list[tuple[Any, Self]]:
        first = models[0]
        if first._splits_classes(d):
            each = zip(*(cls._along_a_path(models, two) for two in each_against_rest(d)), strict=True)
            return [m._conclude(d, {"per_class": [one for _, one in own]}) for m, own in zip(models, each, strict=True)]
        problem, falling = first._problem(d), sorted(range(len(models)), key=lambda i: -models[i].shrinkage)
        penalties, results = np.array([models[i].shrinkage for i in falling]) * first.l1_ratio, dict[int, Any]()
        for stretch in Path(problem, first.tol).stretches(penalties):
            for W, b0, outputs in zip(stretch.W, problem.as_given(*stretch).tolist(), stretch.outputs, strict=True):
                model = models[place := falling[len(results)]]
                learned = {"W": W, "b0": b0, "chosen_shrinkage": model.shrinkage}
                results[place] = model._conclude(d, learned, outputs + problem.y_centre)
        return [results[place] for place in range(len(models))]


class lasso(PathLearner, targets=("real", "two")):
    """The lasso (Tibshirani 1996): minimises sum (y - f(x))^2 / 2 + shrinkage |w|_1.

    `get_fidx` gives the features that have a weight. scikit-learn's alpha is shrinkage / m, and `l1_ratio` is its own.

    On standardised columns the automatic shrinkage is 5% of the one that leaves no feature. On others it is lower where
    a wide column, such as an income, would hide narrow ones that matter: see `chosen_shrinkage`.

    A grid over `shrinkage` is solved as one path. shrinkage=cv follows a path until the held-out loss has
    clearly passed its least, with folds that honour groups; `plot_path` draws either.
    """


class l1svm(SparseLinear):
    """The 1-norm SVM, a linear programme: minimises |w|_1 + C sum max(0, 1 - y f(x))."""

    C: float = number(1, "the cost of the hinge loss; Inf is a hard margin", 0, above=True, infinite=True)

    def fit(self, d: data) -> dict[str, Any]:
        W, b0 = one_norm_machine(d.X, d.y, self.C * example_weights(d, self.balance))
        return {"W": W, "b0": b0}
