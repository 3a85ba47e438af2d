"""What a student's filter does on Dexter, and what is wrong with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import clop
from clop.cli import user_code
from clop.core import catalogue
from clop.core.errors import ClopError, ClopValueError
from clop.io.challenge import Challenge

FEATURES = 300  # as in the lecture's baseline
_RERUNS = 10  # probes per feature for a multivariate filter; each costs five runs, which may take seconds
_SHUFFLES, _SHUFFLED_FDR = 3, 0.05  # honest p-values keep something in all these shuffles once in 8,000 times


class Performance(NamedTuple):
    """Of the baseline model with a filter in place of s2n."""

    train_ber: float
    valid_ber: float
    error_bar: float
    valid_auc: float
    planted: float | None  # the share of the organisers' probes among its features


@dataclass(frozen=True)
class Assessment:
    """A filter trained on a challenge's data: alone, and with p-values."""

    D: Challenge
    ranker: Any
    tested: Any

    @classmethod
    def of(cls, ranker: Any, D: Challenge) -> "Assessment":
        is_slow = ranker.multivariate and not hasattr(ranker, "score_probes")
        p_num = _RERUNS * int((~D.train.constant).sum()) if is_slow else None
        tested = ranker if ranker.gives_pvalues() else clop.probe(ranker, p_num=p_num)
        return cls(D, ranker, tested.train(D.train)[1])

    @cached_property
    def performance(self) -> Performance:
        model = clop.chain([self.ranker.replace(f_max=FEATURES), clop.normalize, clop.svc(shrinkage=0.5)])
        outputs, trained = model.train(self.D.train)
        valid, is_probe = trained.test(self.D.valid), self.D.is_probe
        planted = None if is_probe is None else float(is_probe[clop.get_fidx(trained)].mean())
        return Performance(clop.ber(outputs), clop.ber(valid), clop.error_bar(valid), clop.auc(valid), planted)

    def discoveries(self, level: float) -> tuple[int, int | None]:
        """How many features it keeps at this FDR, and how many of those the organisers planted."""
        kept = clop.get_fdr(self.tested) <= level
        return int(kept.sum()), None if self.D.is_probe is None else int(self.D.is_probe[kept].sum())


class Homework:
    """A student's file. Whatever is wrong, but does not stop the filter from running, becomes a complaint."""

    def __init__(self, path: str, model: str | None) -> None:
        os.environ.setdefault("MPLBACKEND", "Agg")  # or a plt.show() in the file would wait for ever
        self.path, self.complaints = path, list[str]()
        before = list(catalogue.USER_DEFINED.values())
        with self._complaining():
            user_code.run_file(path)
        own = [cls for cls in catalogue.USER_DEFINED.values() if cls not in before and issubclass(cls, clop.Filter)]
        if self.complaints and not own:
            raise ClopValueError(self.complaints[0])
        with user_code.blaming(path):
            self.ranker = clop.parse(model).as_ranker() if model else self._only(own)()
        self.verdict = "It fails its check."
        with self._complaining():
            self.verdict = repr(clop.check(self.ranker))

    @contextmanager
    def _complaining(self) -> Iterator[None]:
        try:
            with user_code.blaming(self.path):
                yield
        except ClopError as error:
            self.complaints.append(str(error))
        except SystemExit:  # the file has ended itself; what it defined is there
            pass

    def _only(self, filters: list[Any]) -> Any:
        filters = [cls for cls in filters if cls.__module__ == user_code.MODULE]
        if len(filters) != 1:
            names = ", ".join(cls.__name__ for cls in filters)
            mend = f"choose one of {names} with --model" if filters else "it needs `class my_filter(Filter):`"
            raise ClopValueError(f"{self.path} defines {len(filters)} filters; {mend}")
        return filters[0]

    def assess(self, D: Challenge) -> Assessment:
        try:
            with user_code.blaming(self.path):
                assessment = Assessment.of(self.ranker, D)
                _ = assessment.performance
        except ClopError as error:
            unsaid = [complaint for complaint in self.complaints if str(error).rpartition(": ")[2] not in complaint]
            raise ClopValueError("\n".join([*unsaid, str(error)])) from None
        if self.ranker.gives_pvalues():
            with self._complaining():
                self._require_nothing_on_shuffled_labels(D)
        return assessment

    def _require_nothing_on_shuffled_labels(self, D: Challenge) -> None:
        kept = []
        for seed in range(_SHUFFLES):
            noise = clop.data(D.train.X, np.random.default_rng(seed).permutation(D.train.y))
            kept.append(int((clop.get_fdr(self.ranker.train(noise)[1]) <= _SHUFFLED_FDR).sum()))
            if not kept[-1]:
                return
        raise ClopValueError(
            f"its p-values are too small on {D.name}: with the labels shuffled, it still keeps {min(kept):,} features "
            f"or more at an FDR of {_SHUFFLED_FDR}. The table does not hold for such counts; delete pvalue, and probes "
            "are used instead"
        )


def validated_challenge(source: str) -> Challenge:
    D = clop.load_challenge(source)
    if D.valid is None or D.valid.Y is None:
        raise ClopValueError(f"{source} has no labelled validation part")
    return D
