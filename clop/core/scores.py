"""What a filter finds out about each feature."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clop.core.learned import Later
from clop.numerics.arrays import Array


@dataclass(frozen=True)
class Scores:
    """One value per feature in each array but `order`. What is costly and often not wanted may come `Later`."""

    evidence: Array  # higher is always better: the ranking, w_min and probes go by it
    effect: Array | Later | None = None  # signed: positive if the feature rises with the target
    order: Array | None = None  # the best features, best first, if that is not the order of the evidence
    pvalues: Array | Later | None = None
    fdr: Array | None = None  # if it is not Benjamini and Hochberg's on the p-values
    reported: Array | None = None  # what `get_w` gives, if CLOP defines it otherwise than the evidence
    constant: Array | None = None  # which features are, if it has found that out on its way
    details: Mapping[str, Any] = field(default_factory=dict)  # whatever else the trained filter should have

    def as_learned(self) -> dict[str, Any]:
        W = self.evidence if self.reported is None else self.reported
        optional = {"w": self.effect, "order": self.order, "pval": self.pvalues, "fdr": self.fdr}
        given = {name: value for name, value in optional.items() if value is not None}
        return {"evidence": self.evidence, "W": W, "constant": self.constant, **given, **self.details}
