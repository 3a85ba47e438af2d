"""The cross-validated loss of feature subsets, on folds that are the same for all of them."""

from collections.abc import Sequence

import numpy as np

from clop.core.capabilities import TogglesFeatures
from clop.core.dataset import data
from clop.core.model import Model
from clop.core.outputs import Decisions
from clop.core.workers import run
from clop.evaluation.cross_validation import with_every_class
from clop.evaluation.losses import default_loss
from clop.evaluation.measures import measure_named
from clop.evaluation.predictions import Predictions
from clop.evaluation.splits import Split
from clop.numerics.arrays import Array

Subset = tuple[int, ...]


class SubsetScores:
    """Losses, lower being better whatever the measure."""

    def __init__(self, model: Model, d: data, splits: list[Split], loss: str | None, n_jobs: int | None) -> None:
        self.model, self.n_jobs = model, n_jobs
        source = d.with_provenance(is_resample=True)
        self.folds = [(with_every_class(source[one.training], d, model.name), d[one.held_out]) for one in splits]
        self.name = loss or default_loss(d)
        self.measure, self.known = measure_named(self.name), dict[Subset, float]()
        truths = [self._truth(held_out) for _, held_out in self.folds]
        self.pooled = not all(map(self.measure.suits_fold, truths))  # as for the outputs of cv
        self.truths = [self._truth(d[np.concatenate([one.held_out for one in splits])])] if self.pooled else truths

    def _truth(self, d: data) -> Predictions:
        return Predictions(Decisions.about(d, np.zeros((len(d), 1)), d.target), self.name)

    def _losses(self, decisions: Sequence[Sequence[Array] | Array]) -> Array:
        """From decisions [fold][subset]."""
        folds = [np.array(fold) for fold in decisions]
        folds = [np.concatenate(folds, axis=1)] if self.pooled else folds
        mean = np.mean(list(map(self.measure.of_many, self.truths, folds, strict=True)), axis=0)
        losses = -mean if self.measure.higher_is_better else mean
        return np.array([float(f"{loss:.11g}") for loss in losses])  # so that equal losses are equal

    def of(self, subsets: Sequence[Subset]) -> Array:
        new = [subset for subset in dict.fromkeys(subsets) if subset not in self.known]

        def on_fold(fold: tuple[data, data]) -> list[Array]:
            return [self.model.train(fold[0][:, list(s)])[1].test(fold[1][:, list(s)]).X for s in new]

        if new:
            self.known.update(zip(new, self._losses(run(on_fold, self.folds, self.n_jobs, "subsets")), strict=True))
        return np.array([self.known[subset] for subset in subsets])

    def toggling(self, subset: Subset, features: Array) -> Array:
        """The loss with each of these features added, or removed if it is in the subset."""
        model, chosen = self.model, np.array(subset, dtype=np.intp)

        def on_fold(fold: tuple[data, data]) -> Array | None:
            if not isinstance(model, TogglesFeatures):
                return None
            with model._reporting():
                return model._decisions_toggling(model._admit(fold[0]), fold[1], chosen, features)

        decisions = run(on_fold, self.folds, self.n_jobs, "subsets")
        if any(fold is None for fold in decisions):
            return self.of([toggled(subset, j) for j in features.tolist()])
        return self._losses([fold[..., None] for fold in decisions if fold is not None])


def toggled(subset: Subset, feature: int) -> Subset:
    return tuple(sorted({*subset} ^ {int(feature)}))
