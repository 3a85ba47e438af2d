"""What a student's filter does on Dexter, and what is wrong with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import clop
from clop import catalogue
from clop.cli import user_code
from clop.core.errors import ClopError, ClopValueError
from clop.filters.from_models import as_ranker
from clop.io.challenge import Challenge

FEATURES = 300  # as in the lecture's baseline
_NO_CUTS = {"w_min": -np.inf, "pval_max": 1, "fdr_max": np.inf, "keep": None}
_RERUNS = 10  # probes per feature for a multivariate filter; each costs nine runs, which may take seconds
_SHUFFLES, _SHUFFLED_FDR = 3, 0.05  # honest p-values keep something in all these shuffles once in 8,000 times


class Assessment:
    """A filter trained on a challenge's data: with p-values, and in place of s2n in the baseline model."""

    def __init__(self, ranker: Any, D: Challenge) -> None:
        is_slow = ranker.tags.multivariate and not hasattr(ranker, "score_probes")
        p_num = _RERUNS * int((~D.train.constant).sum()) if is_slow else None
        with_pvalues = ranker if ranker.tags.gives_pvalues else clop.probe(ranker, p_num=p_num)
        self.D, self.tested = D, with_pvalues.train(D.train)[1]
        self.uses_probes = "probes" in self.tested.learned

        model = clop.chain([ranker.replace(f_max=FEATURES, **_NO_CUTS), clop.normalize, clop.svc(shrinkage=0.5)])
        outputs, trained = model.train(D.train)
        valid = trained.test(D.valid)
        self.train_ber, self.valid_ber = clop.ber(outputs), clop.ber(valid)
        self.error_bar, self.valid_auc = clop.error_bar(valid), clop.auc(valid)
        # The share of the organisers' probes among its features.
        self.planted = None if D.is_probe is None else float(D.is_probe[clop.get_fidx(trained)].mean())

    def discoveries(self, level: float) -> tuple[int, int | None]:
        """How many features it keeps at this FDR, and how many of those the organisers planted."""
        kept = clop.get_fdr(self.tested) <= level
        return int(kept.sum()), None if self.D.is_probe is None else int(self.D.is_probe[kept].sum())


class Homework:
    """A student's file. Whatever is wrong, but does not stop the filter from running, becomes a complaint."""

    def __init__(self, path: str, model: str | None, takes_last: bool = False) -> None:
        os.environ.setdefault("MPLBACKEND", "Agg")  # or a plt.show() in the file would wait for ever
        self.path, self.complaints = path, list[str]()
        before = list(catalogue.USER_DEFINED.values())
        with self._complaining():
            user_code.run_file(path)
        defined = [cls for cls in catalogue.USER_DEFINED.values() if cls not in before]
        own = [cls for cls in defined if cls.__module__ == user_code.MODULE and issubclass(cls, clop.Filter)]
        own = [cls for cls in own if cls.score is not clop.Filter.score] or own  # not a mere base of the others
        if self.complaints and not own:
            raise ClopValueError(self.complaints[0])
        if not own or (len(own) > 1 and not model and not takes_last):
            names = ", ".join(cls.__name__ for cls in own)
            mend = f"choose one of {names} with --model" if own else "it needs `class my_filter(Filter):`"
            raise ClopValueError(f"{path} defines {len(own)} filters; {mend}")
        with user_code.blaming(path):
            self.ranker = as_ranker(clop.parse(model)) if model else own[-1]()
        filters = [one for one in (self.ranker, *self.ranker.members()) if type(one) in own]
        if not filters:
            raise ClopValueError(f"--model must name the filter of {path}, such as {own[-1].__name__}")
        self.name, self.verdict, self.notes = filters[0].name, "It fails its check.", list[str]()
        with self._complaining():
            report = clop.check(filters[0])
            self.verdict, self.notes = repr(report), report.remarks

    @contextmanager
    def _complaining(self) -> Iterator[None]:
        try:
            with user_code.blaming(self.path):
                yield
        except ClopError as error:
            self.complaints.append(str(error))
        except SystemExit:  # the file has ended itself; what it defined is there
            pass

    def assess(self, D: Challenge) -> Assessment:
        try:
            with user_code.blaming(self.path):
                assessment = Assessment(self.ranker, D)
        except ClopError as error:
            unsaid = [complaint for complaint in self.complaints if str(error).rpartition(": ")[2] not in complaint]
            raise ClopValueError("\n".join([*unsaid, str(error)])) from None
        if self.ranker.tags.gives_pvalues:
            with self._complaining():
                self._require_nothing_on_shuffled_labels(D)
        return assessment

    def _require_nothing_on_shuffled_labels(self, D: Challenge) -> None:
        kept = []
        for order in D.train.rows.study.shuffles(_SHUFFLES, (0,)):
            noise = D.train.with_rows(D.train.rows.shuffled(order))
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
