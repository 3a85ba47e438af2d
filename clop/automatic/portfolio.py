"""The candidates that suit a shape of data. Nothing here looks at which example has which label."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from clop.compose.chains import chain
from clop.core.dataset import data
from clop.core.model import Model
from clop.filters.from_models import embedded
from clop.filters.mean_difference import Ftest
from clop.filters.neighbourhood import relieff
from clop.filters.redundancy import mrmr
from clop.filters.reweighting import reweight
from clop.learners.boosted_trees import boosted_trees
from clop.learners.least_squares_svm import lssvm
from clop.learners.logistic_models import logistic
from clop.learners.mixtures import mixture
from clop.learners.scale_free_ridge import rls
from clop.learners.sparse_linear import lasso
from clop.learners.support_vector import svc
from clop.learners.trees import extra_trees, rf
from clop.numerics.moments import means_and_deviations
from clop.preprocessing.cleaning import impute, one_hot, subsample
from clop.preprocessing.elementwise import take_log, take_sqrt, tfidf
from clop.preprocessing.projections import pc_extract
from clop.preprocessing.scaling import normalize, standardize
from clop.selectors.gram_schmidt import gs

Steps = list[Any]

_MOSTLY_ZEROS = 0.1  # the share of other values below which a wide table is treated as text is
_WIDE = 200  # features, from which a table with fewer examples than features is wide
_ONE_UNIT = 300  # the widest deviation over the median one, up to which columns may be compared as they are
_UNLIKE_WORDS = 1e4  # the same, beyond which the widest is no count of a common word
_MOST_FEATURES = 10_000  # of wide data; the weakest beyond these cost time and add noise
_MOST_TABLE_FEATURES = 1500  # where there are too many rows for a kernel matrix
_MOST_CATEGORIES = 100  # of a feature; the rest are too rare to learn from
_KERNEL_ROWS = 2000  # whose kernel matrix is factorised in a tenth of a second
_TEXT_KERNEL_ROWS = 1000  # beyond which conjugate gradients on sparse rows are quicker
_RARE_CLASS = 0.02  # of the rows; a subsample must keep all of it
_ROWS_FOR_TREES = 50
_ROWS_FOR_NEIGHBOURS = 300  # from which Relief and mixtures can see what single features do not
_FOREST_ROWS = 20_000  # beyond which a forest is slow and large, and boosting does better
_FEATURES_FOR_TREES = 300
_TABLE_BESIDE_TEXT = 60  # the best features of sparse data that has full columns too
_CLASSES_FOR_BOOSTING = 12  # each has trees of its own


class Shape(NamedTuple):
    rows: int
    features: int  # that vary
    width: int  # the same, with a category spelt out
    classes: int  # 0 for a real target
    has_categories: bool
    is_mostly_zeros: bool
    has_one_unit: bool
    has_measurements: bool  # beside the mostly empty columns, as in a table with indicators of its own
    has_rare_class: bool = False

    @classmethod
    def of(cls, d: data) -> Shape:
        has_categories = bool(d.columns.levels)
        numbers = chain(_first_steps(has_categories)).train(d)[0]
        deviations = means_and_deviations(numbers.X, False)[1][~numbers.constant]
        spread = deviations.max() / np.median(deviations) if len(deviations) else np.inf
        # Indicators are mostly 0 too, but a table of them still needs trees.
        features, width = max(min(len(deviations), int((~d.constant).sum())), 1), max(len(deviations), 1)
        filled = np.asarray((numbers.X != 0).sum(axis=0))[~numbers.constant] / len(d)
        is_mostly_zeros = features >= _WIDE and filled.sum() < _MOSTLY_ZEROS * features
        has_one_unit = not has_categories and spread < _ONE_UNIT
        has_measurements = (filled > 1 - _MOSTLY_ZEROS).any() and (len(d) >= features or spread > _UNLIKE_WORDS)
        has_rare_class = d.target.kind != "real" and d.rows.sizes.min() < _RARE_CLASS * len(d)
        traits = has_categories, is_mostly_zeros, has_one_unit, has_measurements, has_rare_class
        return cls(len(d), features, width, len(d.target.classes), *map(bool, traits))

    @property
    def is_wide(self) -> bool:
        return self.features >= max(_WIDE, self.rows) and self.rows <= _KERNEL_ROWS


def _first_steps(has_categories: bool) -> Steps:
    return [one_hot(most=_MOST_CATEGORIES)] * has_categories + [impute()]


class Portfolio:
    """Teams of candidates. Those of one team may be averaged; with a panel, they share their features."""

    def __init__(self, shape: Shape, f_max: float, balance: bool) -> None:
        self.shape, self.f_max = shape, f_max
        self.weighing: dict[str, Any] = {"balance": True} if balance and shape.classes else {}

    def teams(self) -> list[list[Model]]:
        shape, first = self.shape, _first_steps(self.shape.has_categories)
        if self.f_max < shape.features:
            spelt_out = round(self.f_max * shape.width / shape.features)
            rests = list(self._narrowed(spelt_out)._after_a_panel())
            return [[chain(panel + rest) for rest in rests] for panel in self._panels()]
        if shape.is_mostly_zeros:
            team = [*self._for_text(), *(self._as_a_table(_TABLE_BESIDE_TEXT) if shape.has_measurements else ())]
        else:
            team = list(self._for_wide_data() if shape.is_wide else self._as_a_table(_MOST_TABLE_FEATURES))
        return [[chain(first + steps) for steps in team]]

    def _narrowed(self, width: int) -> Portfolio:
        return Portfolio(self.shape._replace(width=min(width, self.shape.width)), np.inf, bool(self.weighing))

    def _as_a_table(self, most: int) -> Iterator[Steps]:
        cut = [Ftest(f_max=most)] * (self.shape.width > most)
        return (cut + steps for steps in self._narrowed(most)._for_tables())

    def _cuts(self, *sizes: int) -> list[Steps]:
        return [[Ftest(f_max=size)] for size in sizes if 2 * size <= self.shape.width]

    def _feature_sets(self, *sizes: int) -> list[Steps]:
        most = [Ftest(f_max=_MOST_FEATURES)] * (self.shape.width > _MOST_FEATURES)
        return [*self._cuts(*sizes), most, [*most, reweight()]]

    def _machines(self, *settings: tuple[float, float]) -> list[Steps]:
        """From (gamma, shrinkage)."""
        return [[rls(gamma=gamma, shrinkage=shrinkage, **self.weighing)] for gamma, shrinkage in settings]

    def _for_wide_data(self) -> Iterator[Steps]:
        scalings: list[tuple[Steps, Steps]] = [([standardize()], [])]
        if self.shape.has_one_unit:  # wide features then tend to be the well measured ones
            scalings += [([], []), ([take_sqrt(), normalize()], [normalize()])]
        else:
            scalings += [(_tamed(), [])]
        machines = self._machines((0, 0.05), (0, 1), (0.25, 0.01), (1, 0.1))
        for (before, after), features, machine in product(scalings, self._feature_sets(30, 200, 1500), machines):
            yield before + features + after + machine
        yield from ([standardize(), *cut, *machine] for cut in self._cuts(3, 10) for machine in machines[1::2])

    def _for_text(self) -> Iterator[Steps]:
        scalings: list[Steps] = [[take_sqrt(), tfidf(), normalize()], [take_log(), tfidf()]]
        if self.shape.rows <= _TEXT_KERNEL_ROWS:
            machines = self._machines((0, 0.15), (0, 2))
        else:
            machines = [[lssvm(shrinkage=shrinkage, **self.weighing)] for shrinkage in (0.5, 4)]
        if self.shape.classes == 2 and self.shape.rows <= _TEXT_KERNEL_ROWS:
            machines += [[svc(shrinkage=0.3, **self.weighing)]]
        *cuts, _, weighted = self._feature_sets(200, 1500, 4000)
        feature_sets = [*cuts, weighted, [*weighted[:-1], reweight(power=0.5)]]
        for scaling, features, machine in product(scalings, feature_sets, machines):
            yield [*scaling, *features, normalize(), *machine]
        for cut in self._cuts(5, 40):  # a few strong features, whose size may matter
            yield [take_sqrt(), *cut, standardize(), lssvm(**self.weighing)]
        yield [*weighted[:-1], standardize(center=False), lssvm(shrinkage=self.shape.width, **self.weighing)]

    def _for_tables(self) -> Iterator[Steps]:
        shape = self.shape
        scalings: list[Steps] = [[standardize()], _tamed()]
        for scaling, features in product(scalings, [[], *self._cuts(10, 100)]):
            yield from (scaling + features + machine for machine in self._linear_machines())
        some_rows = [subsample(p_max=_KERNEL_ROWS, balance=shape.has_rare_class)] * (shape.rows > _KERNEL_ROWS)
        weightings = [[*_tamed()], [standardize(), reweight()], *[[]] * shape.has_one_unit]
        if shape.rows >= _ROWS_FOR_TREES:
            yield from self._trees()
            forest = extra_trees(units=20, leaf_size=3, mtry=_tried(shape.width, 3))
            weightings += [[standardize(), reweight(forest, power=0.5)]]
        gaussians = self._machines((0.1, 0.001), (0.1, 0.3), (0.7, 0.03), (1.5, 0.5))
        yield from (some_rows + scaling + machine for scaling in weightings for machine in gaussians)
        if shape.rows >= _ROWS_FOR_NEIGHBOURS:
            yield from (some_rows + steps for steps in self._by_neighbours())

    def _linear_machines(self) -> list[Steps]:
        if self.shape.rows <= self.shape.width:
            return [[lssvm(shrinkage=self.shape.width * times, **self.weighing)] for times in (0.1, 3)]
        for_classes: list[Steps] = [[logistic(shrinkage=3, **self.weighing)]] if self.shape.classes else []
        return [[lssvm(**self.weighing)], *for_classes]

    def _trees(self) -> Iterator[Steps]:
        shape, weighing = self.shape, self.weighing
        first = [Ftest(f_max=_FEATURES_FOR_TREES)] * (shape.width > _FEATURES_FOR_TREES)
        width = min(shape.width, _FEATURES_FOR_TREES)
        if shape.rows <= _FOREST_ROWS:
            yield [*first, extra_trees(units=60, leaf_size=2, mtry=_tried(width, 2), **weighing)]
            yield [*first, rf(units=60, leaf_size=3, mtry=_tried(width, 6), **weighing)]
        if shape.classes <= _CLASSES_FOR_BOOSTING and shape.rows >= 2 * _ROWS_FOR_TREES:
            settings: dict[str, Any] = {"leaf_size": 10, "share": min(max(0.3, round(4 / width, 1)), 1), **weighing}
            leaves, units = (16, 150) if shape.rows <= _FOREST_ROWS // 2 else (48, 300)
            if shape.classes > 2:  # fewer and longer steps, since each takes a tree per class
                yield [*first, boosted_trees(units=units // 3, shrinkage=0.2, leaves=leaves * 3 // 4, **settings)]
                return
            yield [*first, boosted_trees(units=150, leaves=4, **settings)]
            yield [*first, boosted_trees(units=units, leaves=leaves, **settings)]

    def _by_neighbours(self) -> Iterator[Steps]:
        """For features that matter only together."""
        cuts = [[relieff(f_max=size)] for size in (10, 30) if 2 * size <= self.shape.width]
        for cut in cuts or [[]]:
            if cut:
                yield from ([standardize(), *cut, *machine] for machine in self._machines((2, 0.3)))
            for components in (3, 5, 8) if self.shape.classes else ():
                yield [standardize(), *cut, pc_extract(f_max=components), mixture(**self.weighing)]

    def _panels(self) -> Iterator[Steps]:
        """Ways to choose the features, none of which mixes them."""
        shape, size = self.shape, int(self.f_max)
        first, forest = (
            _first_steps(shape.has_categories),
            extra_trees(units=30, leaf_size=3, mtry=_tried(shape.width, 3)),
        )
        has_trees = shape.rows >= _ROWS_FOR_TREES and not (shape.is_wide or shape.is_mostly_zeros)
        if shape.has_categories:  # a feature counts once, however many columns spell it out
            learners: list[Steps] = [[standardize(center=not shape.is_mostly_zeros), lasso()], *[[forest]] * has_trees]
            rankers = [mrmr(f_max=size), *(embedded(chain(first + own), f_max=size, w_min=-1) for own in learners)]
            yield from ([ranker, *first] for ranker in rankers)
            return
        first += [take_sqrt()] * shape.is_mostly_zeros + [standardize(center=not shape.is_mostly_zeros)]
        yield [*first, Ftest(f_max=size)]
        shortlist = [Ftest(f_max=max(10 * size, _WIDE))] * (shape.width > max(10 * size, _WIDE))
        yield [*first, *shortlist, standardize(), gs(f_max=size)]
        if has_trees:
            yield [*first, embedded(forest, f_max=size, w_min=-1)]
        if has_trees and _ROWS_FOR_NEIGHBOURS <= shape.rows <= 2 * _KERNEL_ROWS:
            yield [*first, relieff(f_max=size)]

    def _after_a_panel(self) -> Iterator[Steps]:
        if self.shape.rows >= _ROWS_FOR_NEIGHBOURS:
            yield from self._for_tables()
            return
        machines = self._machines((0, 0.1), (0, 3), (0.25, 0.03), (1, 0.3))
        yield from (scaling + machine for scaling in ([standardize()], _tamed()) for machine in machines)


def _tamed() -> Steps:
    """Outliers are drawn in, whatever a column's unit and offset."""
    return [standardize(), take_log(), standardize()]


def _tried(width: int, fewer: int) -> int:
    """Features per split: a part of them all, but no more than a few times their root."""
    return max(round(min(width / fewer, 6 / fewer * width**0.5)), min(width, 2))
