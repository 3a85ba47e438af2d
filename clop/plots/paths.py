"""The weights of a 1-norm model along its penalties."""

from typing import Any

import numpy as np
from scipy import sparse

from clop.core.errors import ClopValueError
from clop.core.fields import count
from clop.core.members import as_model
from clop.core.model import Model
from clop.numerics.arrays import best_first
from clop.plots.canvas import axes_or_new, short


def plot_path(trained: Any, ax: Any = None, *, top: int = 8) -> Any:
    """Each feature's weight as the shrinkage falls; the `top` heaviest are named.

    Takes a trained lasso or L1 logistic with shrinkage=cv, for which it adds the held-out loss and the choice, or a
    trained param over shrinkage. Either may end a chain. Returns the axes.
    """
    model, top = as_model(trained), count(8, "", 0).read(top, "plot_path", "top")
    learners = [_learner(one) for one in (model.members() if model._count_variants() > 1 else [model])]
    learned, names = learners[0].learned, learners[0].inputs
    if is_validated := len(learners) == 1 and "path_weights" in learned:
        shrinkages, W, shown = learned.path_shrinkages, learned.path_weights, learned.W
    elif _differ_only_in_shrinkage(learners):
        learners.sort(key=lambda one: -one.learned.chosen_shrinkage)
        shrinkages = np.array([one.learned.chosen_shrinkage for one in learners])
        W, shown = (
            sparse.vstack([sparse.csr_array(one.learned.W[None]) for one in learners], "csr"),
            learners[-1].learned.W,
        )
    else:
        raise ClopValueError("plot_path needs lasso('shrinkage=cv'), or a param of lasso that varies only shrinkage")
    ax, named = axes_or_new(ax), best_first(np.abs(shown), min(top, int(np.count_nonzero(shown))))
    ax.plot(shrinkages, W[:, np.setdiff1d(W.indices, named)].toarray(), color="0.75", lw=0.6)
    lines = ax.plot(shrinkages, W[:, named].toarray(), lw=1.6) if len(named) else []
    labels = list(map(short, names.labels(named)))
    ax.set(xscale="log", xlabel="shrinkage", ylabel="weight")
    ax.invert_xaxis()
    if is_validated:
        beside = ax.twinx()
        lines += beside.plot(shrinkages, learned.path_losses, "k:", lw=1.4)
        lines.append(ax.axvline(learned.chosen_shrinkage, color="k", ls="--", lw=0.8))
        beside.set_ylabel("held-out loss")
        labels += ["held-out loss", "chosen"]
    ax.legend(
        lines, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1.02 + 0.13 * is_validated, 1), frameon=False
    )
    return ax


def _differ_only_in_shrinkage(learners: list[Model]) -> bool:
    shrinkages = {one.learned.get("chosen_shrinkage") for one in learners}
    return len(shrinkages) == len(learners) > 1 and len({one.replace(shrinkage=1) for one in learners}) == 1


def _learner(trained: Model) -> Model:
    learner = trained._stages()[-1]
    if "per_class" in learner.learned:
        raise ClopValueError("plot_path: each class has a path of its own; train on one class against the rest")
    if "W" not in learner.learned or not learner.tags.predicts:
        raise ClopValueError(f"plot_path needs a linear learner such as lasso, not {learner.name}")
    return learner
