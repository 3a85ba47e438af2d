"""What objects made of other objects share."""

from collections.abc import Sequence
from typing import Any

from clop.core.errors import ClopValueError
from clop.core.model import Model


class Composite(Model, abstract=True):
    """Leaves it to its members to say what data they take."""

    needs_labels = False
    takes_missing = True
    takes_categories = True
    takes_no_columns = True
    streams = True


class Results(tuple[Any, ...]):
    """The outputs of several models, in order. `ber`, `auc` and `loss` give one value for each."""

    models: Sequence[Model]

    def __new__(cls, outputs: Sequence[Any], models: Sequence[Model] = ()) -> "Results":
        results = super().__new__(cls, outputs)
        results.models = tuple(models)
        return results

    def __repr__(self) -> str:
        lines = [f"\n  {model!r}: {outputs!r}" for model, outputs in zip(self.models[:20], self, strict=False)]
        return f"<results of {len(self)} models{''.join(lines)}{' ...' * (len(self) > 20)}>"


def require_learner(owner: Model, child: Model, many_allowed: bool = False) -> None:
    if not child.predicts or (child.count_variants() > 1 and not many_allowed):
        raise ClopValueError(
            f"{owner.name} needs one model that predicts, and {child!r} is not; give a learner, or a chain "
            "that ends in one"
        )
