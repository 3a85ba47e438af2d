"""A second file, of labels and other annotations, and how its rows are matched to the examples."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from clop.core.errors import ClopValueError, Option, brief
from clop.io.contents import Contents, find_one, named, require_one_weight
from clop.io.examples import Examples
from clop.io.files import format_suffix
from clop.io.formats.recognition import annotation_columns
from clop.io.identifiers import is_called_like_an_identifier
from clop.io.request import Key, Request
from clop.io.spelling import is_number, plain
from clop.io.words import Annotation
from clop.numerics.arrays import Array


class LabelFile:
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        wanted = [key for key in request.roles if isinstance(key, str)]
        self.names, self.columns, self.weights = annotation_columns(Request(path, encoding=request.encoding), wanted)
        # A role that this file has no column for may be one of the data's own.
        keys = [key for key in request.roles if key == request.target or not isinstance(key, str) or self._has(key)]
        self.roles = {key: find_one(key, self.names, len(self.columns), path) for key in keys}

    def _has(self, key: str) -> bool:
        return bool(named(key, self.names or ()))

    def left_to_the_data(self) -> Request:
        """The request, without what this file answers."""
        request = self.request
        return replace(
            request,
            target=None,
            groups=None if request.groups in self.roles else request.groups,
            covariates=tuple(key for key in request.covariates if key not in self.roles),
            weights=False if request.weights_key in self.roles else request.weights,
            categorical=tuple(key for key in request.categorical if not self._is_role(key)),
            # The header names the samples, by which the labels are joined.
            header=True if request.header is None and request.features_in == "rows" and self._ids else request.header,
        )

    def _is_role(self, key: Key) -> bool:
        return bool(named(key, list(self.roles)))

    @cached_property
    def _free(self) -> list[int]:
        """The columns that hold something, and have no role yet."""
        taken = {*self.roles.values(), *self.weights}
        return [j for j, own in enumerate(self.columns) if j not in taken and not own.is_missing.all()]

    @property
    def _ids(self) -> list[int]:
        """The columns that may hold the samples' names."""
        return self._free if len(self._free) > (self.request.target is None) else []

    def joined(self, examples: Examples, contents: Contents) -> Examples:
        """Those that it lists, with what it says of them."""
        request, source, by = self.request, contents.path, None
        has_no_names = examples.names is None and not any(map(self._looks_like_names, self._ids))
        if not self._ids or has_no_names or format_suffix(self.path) == ".cls":
            order = self._in_order(examples.rows, contents.X.shape[0], source)
        elif examples.names is None:
            mend = "say which column has them, with ", Option("index")
            raise ClopValueError(f"{source} has no sample names to join {self.path} by; ", *mend)
        else:
            by, order = self._by_name(examples.names.tolist(), source)
        examples, rows = examples.take(np.flatnonzero(order >= 0)), order[order >= 0]

        def role(key: Key) -> Annotation:
            column = self.columns[self.roles[key]].take(rows)
            return column.as_category() if named(key, request.categorical) else column

        if request.weights is None and self.weights:
            rivals = [own for own in (examples.weights, *(self.columns[j] for j in self.weights)) if own]
            require_one_weight([own.name for own in rivals], f"{source} with {self.path}")
            examples = replace(examples, weights=rivals[0].take(rows))
        listed = zip(self.names or (), self.columns, strict=False)
        return replace(
            examples,
            target=self._only_other(by).take(rows) if request.target is None else role(request.target),
            groups=role(request.groups) if request.groups in self.roles else examples.groups,
            weights=role(request.weights_key) if request.weights_key in self.roles else examples.weights,
            covariates=(*(role(key) for key in request.covariates if key in self.roles), *examples.covariates),
            annotations=examples.annotations | {name: column.take(rows) for name, column in listed},
        )

    def _looks_like_names(self, j: int) -> bool:
        words = self.columns[j].written.tolist()
        is_telling = is_called_like_an_identifier(self.names[j] if self.names else words[0])
        return len({*words}) == len(words) and (is_telling or _counts_the_rows(words) or not is_number(words[-1]))

    def _only_other(self, by: int | None) -> Annotation:
        others = [j for j in self._free if j != by]
        if len(others) != 1:
            listed = self.names or [column.written[0] for column in self.columns]
            mend = "say which holds the labels, with ", Option("target")
            raise ClopValueError(f"{self.path} has the columns {brief(listed)}; ", *mend)
        return self.columns[others[0]]

    def _in_order(self, rows: Array, count: int, source: Path) -> Array:
        """A row for each of the file's examples, even for one that was dropped."""
        words = self.columns[next(iter(self._free), 0)].written.tolist()
        has_header = self.names is None and len(words) == count + 1 and words[0] not in words[1:]
        if len(words) != count + has_header:
            raise ClopValueError(f"{self.path} has {len(words)} labels for the {count} examples of {source}")
        return rows + has_header

    def _by_name(self, samples: list[str], source: Path) -> tuple[int, Array]:
        """The column of names, and each sample's row, or -1."""
        spell = plain if len({*map(plain, samples)}) == len({*samples}) else str
        wanted = list(map(spell, samples))
        spelt = {j: list(map(spell, self.columns[j].written)) for j in self._ids}
        shared = {j: len({*own} & {*wanted}) for j, own in spelt.items()}
        best = [j for j in spelt if shared[j] == max(shared.values())]
        best = [j for j in best if not _counts_the_rows(spelt[j])] or best  # as R's and pandas' first column does
        if shared[best[0]] and any(spelt[j][1:] != spelt[best[0]][1:] for j in best):
            raise ClopValueError(f"{self.path}: its columns {best} all name the samples of {source}; keep one of them")
        by, listed = best[0], spelt[best[0]]
        self.columns[by].as_names()  # else a formula's error would pass as a sample that is not listed
        times, row_of = Counter(listed), {name: row for row, name in enumerate(listed)}
        unlisted = [sample for sample, name in zip(samples, wanted, strict=True) if not times[name]]
        for sample in (sample for sample, name in zip(samples, wanted, strict=True) if times[name] > 1):
            raise ClopValueError(f"{self.path} lists the sample {sample!r} of {source} {times[spell(sample)]} times")
        if len(unlisted) == len(samples):
            raise ClopValueError(f"{self.path} lists none of the samples of {source}, which are {brief(samples)}")
        if unlisted and not self.request.drop_incomplete:
            raise ClopValueError(
                f"{self.path} does not list {len(unlisted):,} of the {len(samples):,} samples of {source}, "
                f"{brief(unlisted)}; add them, or leave them out with ",
                Option("drop_incomplete", True),
            )
        return by, np.array([row_of.get(name, -1) for name in wanted])


def _counts_the_rows(words: list[str]) -> bool:
    return any([str(first + i) for i in range(len(own))] == own for own in (words, words[1:]) for first in (0, 1))
