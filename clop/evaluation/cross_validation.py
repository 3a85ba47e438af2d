"""Cross-validation and model choice, as learning objects, so that nesting them is the short way."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from clop.core.capabilities import BoundsItsError
from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning, brief
from clop.core.fields import Flag, choice, count, flag, jobs_field, seed_field, spell
from clop.core.members import Composite, Member, member
from clop.core.model import Model
from clop.core.option_text import unquote
from clop.core.outputs import Results
from clop.core.sharing import train_spread
from clop.core.tags import Tags
from clop.core.workers import run
from clop.evaluation.given_splits import FORWARD, GivenSplits, Splits, splits_field
from clop.evaluation.losses import Folds, default_loss, get_mean
from clop.evaluation.measures import RANKABLE, measure_named, usual_spelling
from clop.evaluation.predictions import TooAlikeError
from clop.evaluation.splits import DealtSplit, ForwardSplit, Split, coverage
from clop.numerics.arrays import Array


def with_every_class(part: data, whole: data, who: str) -> data:
    if part.target.kind != "real":
        mend = "each class needs at least two examples in different groups (three for nested folds), and balanced=1"
        _require_every_class(part.rows.sizes, whole, f"{who}: a fold", mend)
    return part


def _require_every_class(sizes: Array, whole: data, what: str, mend: str) -> None:
    if (absent := (sizes == 0) & (whole.rows.sizes > 0)).any():
        raise TooAlikeError(
            f"{what} would be trained without the class {whole.target.classes[absent.argmax()]!r}, which has "
            f"{whole.rows.sizes[absent.argmax()]} example(s); {mend}"
        )


class Folded(Model, abstract=True):
    """The hyperparameters of a split into folds."""

    folds: float = count(5, "folds; Inf leaves out one example, or one group, at a time", 2, infinite=True)
    repeats: int = count(1, "times that the examples are dealt into folds afresh", 1, 100_000)
    balanced: Flag = flag(True, "give every fold the same mix of classes")
    splits: Splits = splits_field()
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()
    _not_with_splits: ClassVar[tuple[str, ...]] = ("repeats",)  # settings that they would leave without a meaning

    def _settle(self, values: Mapping[str, Any]) -> None:
        super()._settle(values)  # not in `_validate`, which a subclass's other bases override
        if self.splits is None:
            return
        for name in self._not_with_splits if self.splits == FORWARD else ("folds", *self._not_with_splits):
            if (value := self.__dict__[name]) != (default := self.fields()[name].default):
                raise ClopValueError(
                    f"{self.name}: {name}={spell(value)} does not go with splits={brief(self.splits)}; leave one of "
                    f"them at its default, {name}={spell(default)} or splits=[]"
                )

    def _splits(self, d: data) -> list[Split]:
        if self.splits is None:
            return self._dealt_splits(d)
        if isinstance(self.splits, GivenSplits):
            splits, mend = self.splits.of(d, self.seed or 0, self.name), "give splits that train on every class"
        else:
            fold_of_row = d.rows.design.forward_folds(self.folds, self.name)
            splits = [ForwardSplit(fold_of_row, fold) for fold in range(fold_of_row.max() + 1)]
            mend = "the rows must be in time order, not sorted by class; fewer folds make the first part longer"
        for number, split in enumerate(splits if d.target.kind != "real" else ()):
            sizes = np.bincount(d.rows.codes[split.training], minlength=len(d.target.classes))
            _require_every_class(sizes, d, f"{self.name}: split {number}", mend)
        return splits

    def _dealt_splits(self, d: data) -> list[Split]:
        seeds = [(self.seed or 0, repeat) for repeat in range(self.repeats)]
        deals = [d.rows.design.folds(self.folds, self.balanced, seed, self.name) for seed in seeds]
        return [DealtSplit(deal, fold) for deal in deals for fold in range(deal.max() + 1)]

    def _held_out(self, model: Model, d: data) -> Any:
        """The model's outputs on these folds."""
        return cv(model, store_all=False, n_jobs=self.n_jobs)._fold_by_fold(d, self)[0]


def loss_field() -> Any:
    field = choice(None, "what is optimised; [] is the BER, or the squared error for a real target", RANKABLE)
    return replace(field, convert=lambda name: field.convert(usual_spelling(unquote(str(name)))))


class cv(Composite, Folded, cross_validates=True):
    """Cross-validation: trains the whole model afresh on each fold, and outputs the held-out results.

    Folds are stratified, and examples that share a group stay together. `trained[k]` is fold k's model. Put feature
    selection inside, so that it never sees the examples that it is judged on.

    `splits` takes the place of the random folds. A row or a group on both sides of a split is an error.

    - A list of (training rows, held-out rows), as row numbers or masks. It suits only the data that it was made for, so
      not a model inside another `cv`. Rows may be held out never or often; error bars count each held-out row once.
    - A scikit-learn splitter, which is given X, the labels and the groups. Without a `random_state` it gets `seed`. A
      saved model keeps only its name: it predicts as before, and needs the splitter back to train again.
    - "forward", for rows in time order: they are cut into `folds` + 1 parts, and each but the first is predicted from
      the rows before it. Groups are held out whole, in the order of their first rows. folds=Inf predicts each of the
      later half. Folds inside the model, such as those of `gridsel`, need their own splits="forward".

    >>> from clop import ber, chain, data, s2n, svc, train
    >>> noise = data(np.random.default_rng(0).normal(size=(100, 2000)), np.arange(100) % 2)
    >>> 0.35 < ber(train(cv(chain([s2n("f_max=50"), svc]), "folds=10"), noise)[0]) < 0.65
    True
    >>> [rows.tolist() for rows in train(cv(svc, splits="forward", folds=2), noise[:8])[0].held_out]
    [[4, 5], [6, 7]]
    """

    child: Member = member(..., "the model")
    store_all: Flag = flag(True, "keep each fold's trained model")
    output_train_error: Flag = flag(False, "output the training results instead of the held-out ones")
    train_on_fold: Flag = flag(False, "train on one fold and test on the rest")
    _not_with_splits = ("repeats", "train_on_fold")

    def _validate(self) -> None:
        if self.child.tags.cross_validates:
            raise ClopValueError("cv: a cv cannot be cross-validated; nested cross-validation is cv(gridsel(...))")

    def _fit_apply(self, d: data) -> tuple[Folds | Results, Self]:
        if d.provenance.rejected:
            warnings.warn(
                f"cv: these features were chosen with the labels of all the examples ({d.provenance.rejected:,} were "
                "dropped), so the error will be far too low; put the selection inside: cv(chain([...]))",
                ClopWarning,
                stacklevel=2,
            )
        return self._fold_by_fold(d, self)

    def _fold_by_fold(self, d: data, folding: Folded) -> tuple[Any, Self]:
        def one(split: Split) -> tuple[Any, Model | None, Array, Array]:
            training, held_out = split.training, split.held_out
            if self.train_on_fold:
                training, held_out = held_out, training
            columns = training if self.child.tags.reads_kernel_values else slice(None)
            outputs, trained = self.child.train(
                with_every_class(d[training, columns], d, self.name).with_provenance(is_resample=True)
            )
            if not self.output_train_error:
                outputs = trained.test(d[held_out, columns])
            output_rows = training if self.output_train_error else held_out
            return outputs, trained if self.store_all else None, output_rows, held_out

        outputs, trained, rows, held_out = zip(*run(one, folding._splits(d), self.n_jobs, self.name), strict=True)
        learned = {"members": trained if self.store_all else (), "held_out": held_out}
        repeats = (folding.repeats, folding.repeats) if folding.splits is None else coverage(rows)
        if isinstance(outputs[0], Results):
            each = [Folds(own, rows, *repeats) for own in zip(*outputs, strict=True)]
            return Results(each, outputs[0].models), self._having_learned(d.columns, learned)
        return Folds(outputs, rows, *repeats), self._having_learned(d.columns, learned)

    def apply(self, d: data) -> Results:
        if not self.learned.members:
            raise ClopValueError("cv: store_all=0 kept no models to test")
        return Results([model.test(d) for model in self.learned.members], self.learned.members)

    def _stages(self) -> Sequence[Model]:
        raise ClopValueError("cv holds one model per fold; choose one, as in trained[0], or use stability(trained)")


class gridsel(Composite, Folded, predicts=True):
    """Chooses the candidate with the best cross-validated loss (the first of equals) and retrains it on all the data.

    Once trained it has `best` (the trained model), `best_index`, `best_score`, and each candidate's `scores` and
    `errors`; `get_scores` makes a table of them. `best_score` is optimistic: estimate the error with cv(gridsel(...)).
    `splits` is as for `cv`.
    """

    child: Member = member(..., "the candidates, a param or a group")
    loss: str | None = loss_field()
    score: str = choice(
        "cv", "cv, or one of svc's leave-one-out bounds in place of folds", ("cv", "sv_bound", "radius_margin_bound")
    )
    _not_with_splits = ("repeats", "score")

    def _validate(self) -> None:
        if not self.child.tags.predicts:
            raise ClopValueError("gridsel: every candidate must predict; give learners, or chains that end in one")

    def _fit_apply(self, d: data) -> tuple[data, Self]:
        candidates = self.child.variants()
        if self.score == "cv":
            results = self._held_out(self.child, d)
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
        return outputs, self._having_learned(d.columns, learned | {"best_score": float(scores[index])})

    def _own_tags(self, of_class: Tags) -> Tags:
        tags = super()._own_tags(of_class)
        return tags._replace(task=None) if tags.task == "mixed" else tags  # the candidates must solve one problem

    def _bound(self, trained: Model, d: data) -> float:
        *before, final = trained._stages()
        for stage in before:
            if stage.tags.sees_labels:
                raise ClopValueError(
                    f"gridsel: the {self.score} does not hold after {stage.name}, which has seen the labels; "
                    "use score=cv"
                )
            d = stage.test(d)
        if not isinstance(final, BoundsItsError):
            raise ClopValueError(f"{final.name} has no {self.score}; it belongs to svc")
        return final._leave_one_out_bound(self.score, d)

    def apply(self, d: data) -> data:
        return self.learned.best.test(d)

    def members(self) -> Sequence[Model]:
        return [self.learned.best] if self.is_trained else super().members()

    def _stages(self) -> Sequence[Model]:
        return self.learned.best._stages()

    def _needs(self, outputs: Array | None) -> Array:
        return self.learned.best._needs(outputs)
