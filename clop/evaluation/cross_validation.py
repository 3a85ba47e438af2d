"""Cross-validation and model choice, as learning objects, so that nesting them is the short way."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from clop.compose.base import Composite, Results
from clop.compose.chains import train_spread
from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning
from clop.core.fields import choice, count, flag, jobs_field, seed_field
from clop.core.model import Model, member
from clop.core.workers import run
from clop.evaluation.losses import Folds, default_loss, get_mean
from clop.evaluation.measures import RANKABLE, measure_named
from clop.evaluation.splits import require_every_class, splits
from clop.numerics.arrays import Array


class Folded(Model, abstract=True):
    """The hyperparameters of a split into folds."""

    folds: float = count(5, "folds; Inf leaves out one example, or one group, at a time", 2, infinite=True)
    repeats: int = count(1, "times that the examples are dealt into folds afresh", 1, 100_000)
    balanced: bool = flag(True, "give every fold the same mix of classes")
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def splits(self, d: data) -> list[tuple[Array, Array]]:
        found = splits(d, self.folds, self.repeats, self.balanced, self.seed or 0, self.name)
        for training, _ in found:
            require_every_class(d, training, self.name)
        return found

    def held_out(self, model: Model, d: data) -> Any:
        """The model's outputs on these folds."""
        folding = {name: self.__dict__[name] for name in Folded.fields()}
        return cv(model, store_all=False, **folding).fold_by_fold(d)[0]


def loss_field() -> Any:
    return choice(None, "what is optimised; [] is the BER, or the squared error for a real target", RANKABLE)


class cv(Composite, Folded):
    """Cross-validation: trains the whole model afresh on each fold, and outputs the held-out results.

    Folds are stratified, and examples that share a group stay together. `trained[k]` is fold k's model. Put feature
    selection inside, so that it never sees the examples that it is judged on.

    >>> from clop import ber, chain, data, s2n, svc, train
    >>> noise = data(np.random.default_rng(0).normal(size=(100, 2000)), np.arange(100) % 2)
    >>> 0.35 < ber(train(cv(chain([s2n("f_max=50"), svc]), "folds=10"), noise)[0]) < 0.65
    True
    """

    child: Model = member(..., "the model")
    store_all: bool = flag(True, "keep each fold's trained model")
    output_train_error: bool = flag(False, "output the training results instead of the held-out ones")
    train_on_fold: bool = flag(False, "train on one fold and test on the rest")
    ends_a_chain = True

    def validate(self) -> None:
        if self.child.ends_a_chain:
            raise ClopValueError("cv: a cv cannot be cross-validated; nested cross-validation is cv(gridsel(...))")

    def fit_apply(self, d: data) -> tuple[Any, Self]:
        if d.rejected:
            warnings.warn(
                f"cv: these features were chosen with the labels of all the examples ({d.rejected:,} were dropped), so "
                "the error will be far too low; put the selection inside: cv(chain([...]))",
                ClopWarning,
                stacklevel=2,
            )
        return self.fold_by_fold(d)

    def fold_by_fold(self, d: data) -> tuple[Any, Self]:
        parts = [split[::-1] if self.train_on_fold else split for split in self.splits(d)]

        def one(split: tuple[Array, Array]) -> tuple[Any, Model | None]:
            columns = split[0] if self.child.reads_kernel_values else slice(None)
            require_every_class(d, split[0], self.name)
            outputs, trained = self.child.train(d[split[0], columns])
            if not self.output_train_error:
                outputs = trained.test(d[split[1], columns])
            return outputs, trained if self.store_all else None

        outputs, trained = zip(*run(one, parts, self.n_jobs, self.name), strict=True)
        rows = [split[not self.output_train_error] for split in parts]
        learned = {"members": trained if self.store_all else (), "held_out": [split[1] for split in parts]}
        if isinstance(outputs[0], Results):
            each = [Folds(own, rows, self.repeats) for own in zip(*outputs, strict=True)]
            return Results(each, outputs[0].models), self.having_learned(d.columns, learned)
        return Folds(outputs, rows, self.repeats), self.having_learned(d.columns, learned)

    def apply(self, d: data) -> Results:
        if not self.learned.members:
            raise ClopValueError("cv: store_all=0 kept no models to test")
        return Results([model.test(d) for model in self.learned.members], self.learned.members)

    def stages(self) -> Sequence[Model]:
        raise ClopValueError("cv holds one model per fold; choose one, as in trained[0], or use stability(trained)")


class gridsel(Composite, Folded):
    """Chooses the candidate with the best cross-validated loss (the first of equals) and retrains it on all the data.

    Once trained it has `best` (the trained model), `best_index`, `best_score`, and each candidate's `scores` and
    `errors`; `get_scores` makes a table of them. `best_score` is optimistic: estimate the error with cv(gridsel(...)).
    """

    child: Model = member(..., "the candidates, a param or a group")
    loss: str | None = loss_field()
    score: str = choice(
        "cv", "cv, or one of svc's leave-one-out bounds in place of folds", ("cv", "sv_bound", "radius_margin_bound")
    )
    predicts = True

    def validate(self) -> None:
        if not self.child.predicts:
            raise ClopValueError("gridsel: every candidate must predict; give learners, or chains that end in one")

    def fit_apply(self, d: data) -> tuple[Any, Self]:
        candidates = self.child.variants()
        if self.score == "cv":
            results = self.held_out(self.child, d)
            name = self.loss or default_loss(results)
            estimates = [get_mean(one, name) for one in (results if len(candidates) > 1 else [results])]
            scores, errors = np.array(estimates).T
            sign = -1 if measure_named(name).higher_is_better else 1
        else:
            name, sign = self.score, 1
            scores = np.array([self._bound(one, d) for _, one in train_spread(candidates, d, self.n_jobs, self.name)])
            errors = np.zeros(len(scores))
        losses = sign * scores
        index = int(np.argmax(losses <= losses.min() + 1e-12 * abs(losses.min())))
        outputs, best = candidates[index].train(d)
        learned = {"scores": scores, "errors": errors, "measure": name, "best_index": index, "best": best}
        return outputs, self.having_learned(d.columns, learned | {"best_score": float(scores[index])})

    def _bound(self, trained: Model, d: data) -> float:
        *before, final = trained.stages()
        for stage in before:
            if stage.sees_labels:
                raise ClopValueError(
                    f"gridsel: the {self.score} does not hold after {stage.name}, which has seen the labels; "
                    "use score=cv"
                )
            d = stage.test(d)
        return final.leave_one_out_bound(self.score, d)

    def apply(self, d: data) -> Any:
        return self.learned.best.test(d)

    def members(self) -> Sequence[Model]:
        return [self.learned.best] if self.is_trained else super().members()

    def stages(self) -> Sequence[Model]:
        return self.learned.best.stages()
