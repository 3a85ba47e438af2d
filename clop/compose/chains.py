"""Objects in sequence, and objects side by side."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.fields import Field, jobs_field
from clop.core.members import Branching, Member, Members, member, member_list
from clop.core.model import Model
from clop.core.settings import Path, literal
from clop.core.sharing import by_groups, positions_by, test_all, train_all
from clop.core.tags import Tags
from clop.numerics.arrays import Array


def _read_grid(given: Any) -> tuple[tuple[str, tuple[Any, ...]], ...]:
    def frozen(value: Any) -> Any:
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        return tuple(map(frozen, value)) if isinstance(value, list | tuple | range) else value

    grid = []
    for name, values in dict(given).items():
        if isinstance(values, set | frozenset):
            raise ClopTypeError(f"the values of {name} are a set, which has no order; use a list")
        values = frozen(values)
        if not isinstance(name, str) or not isinstance(values, tuple) or not values:
            raise ClopValueError(f"{brief(name)} needs a list of values, not {brief(values)}")
        grid.append((name, values))
    if not grid:
        raise ValueError
    return tuple(grid)


class param(Branching):
    """A model with every combination of some hyperparameter values; the first name varies fastest.

    A name that several members share is made precise as 's2n.f_max' or '0.f_max'.

    >>> from clop import svc
    >>> param(svc, {"degree": [1, 2], "shrinkage": [0.1]}).variants()
    [svc(shrinkage=0.1), svc(degree=2, shrinkage=0.1)]
    """

    child: Member = member(..., "the model")
    grid: Any = Field(
        ..., "the values to try", "a name and a list, or a dictionary of lists", _read_grid, positional=True
    )
    n_jobs: int | None = jobs_field()

    def _named(self, options: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        rest = options[1:]
        if options:
            yield "child", options[0]
        if len(rest) > 1 and isinstance(rest[0], str):
            rest = {rest[0]: rest[1]}, *rest[2:]
        elif len(rest) > 1 and isinstance(rest[0], list | tuple) and isinstance(rest[1], list | tuple):
            if len(rest[0]) != len(rest[1]) or not all(isinstance(name, str) for name in rest[0]):
                raise ClopValueError("param: give one list of values for each name")
            rest = dict(zip(rest[0], rest[1], strict=True)), *rest[2:]
        if rest:
            yield "grid", rest[0]
        yield from super()._named(rest[1:])

    def _validate(self) -> None:
        super()._validate()
        # Each value is read by its own field now, so that a bad one fails here and equal grids compare equal.
        for model, paths in (targets := self._targets()):
            owners = [model._owner_of(path) for path in paths]
            grid = [
                (name, tuple(owner._read_value(field, value) for value in values))
                for (name, values), (owner, field) in zip(self.grid, owners, strict=True)
            ]
        if len(targets) == 1:
            self.__dict__["grid"] = tuple(grid)

    def _targets(self) -> list[tuple[Model, list[Path]]]:
        """Where the values go. A name may stand once in each of the child's alternatives."""
        try:
            return [(self.child, [self.child._locate(name) for name, _ in self.grid])]
        except ClopValueError:
            if self.child._count_variants() == 1:
                raise
        return [(model, [model._locate(name) for name, _ in self.grid]) for model in self.child.variants()]

    def _count_variants(self) -> int:
        return math.prod(len(values) for _, values in self.grid) * self.child._count_variants()

    @cached_property
    def _variants(self) -> list[Model]:
        combinations, targets = itertools.product(*(values for _, values in reversed(self.grid))), self._targets()
        changed = (
            model._changed(dict(zip(paths, reversed(values), strict=True)))
            for values in combinations
            for model, paths in targets
        )
        return [variant for model in changed for variant in model.variants()]

    def variants(self) -> Sequence[Model]:
        return self._variants

    def __repr__(self) -> str:
        grid = ", ".join(f"{name!r}: {literal(values)}" for name, values in self.grid)
        return f"param({self.child!r}, {{{grid}}}{'' if self.n_jobs is None else f', n_jobs={self.n_jobs}'})"


class chain(Branching):
    """Objects in sequence: each is trained on the outputs of the one before.

    A list or a `param` among the members makes the chain stand for one plain chain per choice.

    >>> from clop import normalize, s2n, svc
    >>> chain([s2n("f_max=300"), normalize, svc]).replace(f_max=20)
    chain([s2n(f_max=20), normalize(), svc()])
    """

    children: Members = member_list("the steps")

    def _count_variants(self) -> int:
        return math.prod(child._count_variants() for child in self.children)

    def _validate(self) -> None:
        super()._validate()
        for child in self.children[:-1]:
            if child.tags.cross_validates:
                raise ClopValueError(f"chain: nothing can follow {child.name}; put the chain inside it instead")
            if child.tags.sees_labels and self.children[-1].tags.cross_validates:
                raise ClopValueError(
                    f"chain: {child.name} would see the labels that cv then holds out, which makes the error far too "
                    "low; put the chain inside: cv(chain([...]))"
                )

    @cached_property
    def _is_plain(self) -> bool:
        return self._count_variants() == 1

    def _own_tags(self, of_class: Tags) -> Tags:
        steps = [step.tags for step in self.children]
        exposed = itertools.takewhile(lambda step: not step.fills_missing, steps)
        return of_class.holding(steps)._replace(
            predicts=steps[-1].predicts,
            task=next((step.task for step in reversed([s for s in steps if s.predicts] or steps) if step.task), None),
            tolerates_missing=all(step.tolerates_missing for step in exposed),
        )

    def variants(self) -> Sequence[Model]:
        return [self] if self._is_plain else self._branches

    @cached_property
    def _branches(self) -> list[Model]:
        return [chain(steps[::-1]) for steps in itertools.product(*(c.variants() for c in reversed(self.children)))]

    def _stages(self) -> Sequence[Model]:
        if not self._is_plain:
            return super()._stages()
        return [stage for step in self.learned.members for stage in step._stages()]

    def _needs(self, outputs: Array | None) -> Array:
        for step in reversed(self.learned.members) if self._is_plain else ():
            outputs = step._needs(outputs)
        return outputs if outputs is not None and self._is_plain else super()._needs(None)

    def _fit_apply(self, d: data) -> tuple[data, Self]:  # type: ignore[override]  # Results, if it holds a list
        if not self._is_plain:
            return cast(Any, super()._fit_apply(d))
        outputs, members = d, []
        for step in self.children:
            outputs, trained = step.train(outputs)
            members.append(trained)
        return outputs, self._having_learned(d.columns, {"members": members})

    def apply(self, d: data) -> data:  # type: ignore[override]
        if not self._is_plain:
            return cast(Any, super().apply(d))
        for step in self.learned.members:
            d = step.test(d)
        return d

    def _revised(self, changes: Mapping[Path, Any]) -> Self:
        """A trained chain stays trained if only its last step changes, and that step stays trained."""
        copy, last = self._changed(changes), ("children", len(self.children) - 1)
        if self.is_trained and self._is_plain and all(path[:2] == last for path in changes):
            final = self.learned.members[-1]._revised({path[2:]: value for path, value in changes.items()})
            if final.is_trained:
                return copy._having_learned(self.inputs, {"members": (*self.learned.members[:-1], final)})
        return copy

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """A prefix that chains share is trained once, and the steps that follow it are trained together."""
        if not all(model._is_plain for model in models):
            return super()._train_together(models, d)
        if len({model.tags.task for model in models}) > 1:  # each task settles the target in its own way
            return by_groups(models, lambda model: model.tags.task, lambda alike: cls._train_together(alike, d))
        admitted = max(models, key=lambda model: model.tags.sees_labels)._admit(d)
        walked = _walk([model.children for model in models], admitted, lambda step: step, train_all)
        return [
            (out, m._having_learned(d.columns, {"members": steps}))
            for m, (out, steps) in zip(models, walked, strict=True)
        ]

    @classmethod
    def _test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        if not all(model._is_plain for model in trained):
            return super()._test_together(trained, d)

        def tested(steps: Sequence[Model], given: data) -> list[Any]:
            return list(zip(test_all(steps, given), steps, strict=True))

        return [outputs for outputs, _ in _walk([model.learned.members for model in trained], d, id, tested)]


def _walk(chains: Sequence[Sequence[Model]], d: Any, key: Any, step_all: Any) -> list[tuple[Any, tuple[Model, ...]]]:
    """Each chain's outputs and processed steps, visiting the tree of their prefixes depth first."""
    results: list[tuple[Any, tuple[Model, ...]]] = [(d, ())] * len(chains)
    unfinished = [i for i, steps in enumerate(chains) if steps]
    branches = [[unfinished[i] for i in same] for same in positions_by(unfinished, lambda i: key(chains[i][0]))]
    heads = step_all([chains[branch[0]][0] for branch in branches], d) if branches else []
    for branch in branches:
        outputs, head = heads.pop(0)
        tails = _walk([chains[i][1:] for i in branch], outputs, key, step_all)
        for i, (final, rest) in zip(branch, tails, strict=True):
            results[i] = final, (head, *rest)
    return results
