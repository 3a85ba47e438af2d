"""A selection as a data frame, with each feature's direction and effect."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clop.core.capabilities import DropsColumns, Selects, SpellsOut, UsesFewFeatures
from clop.core.columns import Columns
from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.members import ModelLike, as_model
from clop.core.model import Model
from clop.core.target import classes_of
from clop.numerics.arrays import Array, best_first, require_memory

if TYPE_CHECKING:
    from pandas import DataFrame

_CELLS_PER_FEATURE = 40  # with its name, and the copies that sorting makes
REST = "the rest"


class Selection(NamedTuple):
    """The last stage that chooses among features, and how its inputs relate to the table's rows."""

    stage: Any
    before: list[Model]  # the stages that data passes through to reach it
    columns: Columns  # of the table's rows: the model's inputs, or those that `one_hot` made of them
    source: Array  # each row's original column
    seen: Array  # the row of each of the stage's inputs
    kept: Array  # of the stage's inputs, best first

    def inputs_of(self, trained: Model, d: Any) -> data:
        """The data as that stage sees it."""
        d = trained._examples(d)
        for stage in self.before:
            d = stage.test(d)
        return d


def selection_of(trained: Any, who: str) -> Selection:
    model = as_model(trained)
    stages, columns, found = list(model._stages()), model.inputs, None
    source = seen = np.arange(columns.width)
    for i, stage in enumerate(stages):
        used = stage._features_used() if isinstance(stage, UsesFewFeatures) else None
        if isinstance(stage, Selects):
            found, seen = (
                Selection(stage, stages[:i], columns, source, seen, stage._selection()),
                seen[stage._selection()],
            )
        elif used is not None and (found is None or found.columns is not columns):
            return Selection(stage, stages[:i], columns, source, seen, used)
        elif used is not None and found is not None:  # of the filter's features, those that the learner uses
            return found._replace(kept=found.kept[np.isin(found.seen[found.kept], seen[used])])
        elif isinstance(stage, DropsColumns):
            seen = seen[stage._passed()]
        elif isinstance(stage, SpellsOut) and i + 1 < len(stages):
            columns, source = stages[i + 1].inputs, source[seen][stage._sources()]
            seen = np.arange(columns.width)
        elif stage.tags.predicts or not stage.tags.keeps_columns:
            later = next((j for j in range(i + 1, len(stages)) if isinstance(stages[j], Selects)), None)
            if later is not None:
                raise ClopValueError(
                    f"{who}: {stages[later].name} selects among the outputs of {stage.name}, which are not original "
                    f"columns; that member alone has a table, get_table(trained[{later}])"
                )
            break
    if found is None:
        raise ClopValueError(
            f"{who}: {model.name} has no filter or sparse model of its own; to rank by a learner's weights, train "
            "embedded(learner) in its place"
        )
    return found


def get_table(trained: Model) -> "DataFrame":
    """A trained selector, or a sparse linear model, as a data frame, best first.

    Its columns are name, score, rank (from 1), pval, fdr, kept, effect, effect_low, effect_high (95%) and higher_in.
    The effect is the positive class's mean less the other's; with more classes, the highest one's less the rest's; for
    a real target, the feature's slope against it. It is adjusted for groups and covariates, and is in the units that
    reach the filter: after `log_cpm`, a log2 fold change. The models of `cv`'s folds have none. If `knockoff` made
    groups, `group` names each one by its first feature.

    The index is the original column number; after `one_hot` each category has a row. Columns that a chain dropped
    before its last filter come last, unranked.
    """
    import pandas as pd

    stage, _, columns, source, seen, kept = selection_of(trained, "get_table")
    with stage._reporting():
        require_memory(
            _CELLS_PER_FEATURE * len(source),
            f"a table of {len(source):,} features",
            "Drop the empty columns first, or in Python use get_fidx.",
        )

    def by_row(values: Any) -> Array:
        spread = np.full(len(source), np.nan)
        spread[seen] = values
        return spread

    learned, scores = stage.learned, stage._weights()
    is_filter = isinstance(stage, Selects)
    rank = by_row(1 + np.argsort(stage.ranking if is_filter else best_first(np.abs(scores))))
    effect, low, high, higher = map(by_row, learned.get("effects", [np.nan] * 4))
    classes = np.array([*getattr(learned.get("effects_of"), "classes", ()), None], dtype=object)
    table = {
        "name": columns.labels(),
        "score": by_row(scores),
        "rank": pd.array(rank, dtype="Int64"),
        "pval": by_row(learned.get("pval", np.nan)),
        "fdr": by_row(stage._fdr if "pval" in learned or "fdr" in learned else np.nan),
        "kept": by_row(np.isin(np.arange(len(seen)), kept)) == 1,
        "effect": effect,
        "effect_low": low,
        "effect_high": high,
        "higher_in": classes[
            np.nan_to_num(higher, nan=-1).astype(np.intp) if len(classes) > 1 else np.full(len(rank), -1)
        ],
    }
    if "group" in learned:
        table["group"] = np.array([*stage.inputs.labels(), None], dtype=object)[
            np.nan_to_num(by_row(learned.group), nan=-1).astype(np.intp)
        ]
    return pd.DataFrame(table, pd.Index(source, name="column")).iloc[np.argsort(rank, kind="stable")]


def against_the_rest(d: data, label: Any) -> data:
    """Two classes, of which this one is the positive."""
    name, rest = str(label), REST if str(label) != REST else "the others"
    Y = np.where(d.rows.labels == label, name, rest)
    return d.with_rows(replace(d.rows, Y=Y, target=classes_of(Y, name), positive=name))


def markers(ranker: ModelLike, d: data) -> "DataFrame":
    """Each class against the rest: a row per class and feature, with `class` and the columns of `get_table`.

    A class's markers are its rows that are kept and `higher_in` it.

    >>> from clop import s2n
    >>> d = data([[5, 0], [6, 1], [0, 7], [1, 8], [0, 0], [1, 1]], list("aabbcc"), ["u", "v"])
    >>> markers(s2n("f_max=1"), d).query("kept and higher_in == `class`")[["class", "name"]].values.tolist()
    [['a', 'u'], ['b', 'v']]
    """
    import pandas as pd

    model, rows = as_model(ranker), require_data(d, "markers").rows.for_training("classification", "markers")
    if len(rows.target.classes) < 2:
        raise ClopValueError("markers needs labels of two or more classes; for a real target, use get_table")
    tables = []
    for label in rows.target.classes:
        table = get_table(model.train(against_the_rest(d, label))[1])
        table.insert(0, "class", label)
        tables.append(
            table.assign(higher_in=table["higher_in"].astype(object).mask(table["higher_in"] == str(label), label))
        )
    return pd.concat(tables)
