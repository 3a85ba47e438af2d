"""Which of a file's columns are features, and which are labels, groups, covariates, weights or names."""

import numpy as np

from clop.core.errors import ClopValueError, brief, suggestion
from clop.io.contents import Contents, find, find_one, named, require_one_weight
from clop.io.examples import Examples
from clop.io.identifiers import find_index, is_free_text, require_sound_categories
from clop.io.request import Key, Request
from clop.io.spelling import plain
from clop.io.words import Annotation, require_no_formula_errors
from clop.numerics.arrays import Array


class Roles:
    """`is_feature` marks the columns that no other role has taken."""

    def __init__(self, contents: Contents, request: Request) -> None:
        self.contents, self.request, self.is_feature = contents, request, np.ones(contents.X.shape[1], dtype=bool)
        self.is_feature[list(contents.aside)] = False
        self.annotations = {contents.key(j): contents.column(j) for j in contents.aside} | contents.annotations

    def leave_out(self, names: list[str]) -> None:
        """Columns that a file of labels has too. As features they would give the labels away."""
        for name in filter(self._is_a_column, names):
            self.is_feature[named(name, self.contents.feature_names)] = False

    def examples(self, has_own_labels: bool) -> Examples:
        contents, request = self.contents, self.request
        target = contents.target if request.target is None and has_own_labels else request.target
        groups = contents.groups if request.groups is None else request.groups
        weights = self._declared_weights() if request.weights is None else request.weights_key
        roles = [None if key is None else self._annotation(key) for key in (target, groups, weights)]
        covariates = tuple(map(self._annotation, request.covariates))
        kept = np.arange(contents.X.shape[0]) if contents.is_arranged else self._dropping_and_declaring()
        rows, names = np.arange(contents.X.shape[0]), self._sample_names()
        # A plain table has no annotations but those that the user named.
        listed = {
            str(key): own
            for key, own in self.annotations.items()
            if key != contents.target and not contents.is_arranged
        }
        return Examples(
            rows, None if names is None else np.asarray(names), roles[0], roles[1], roles[2], covariates, listed
        ).take(kept)

    def _declared_weights(self) -> Key | None:
        contents, width = self.contents, len(self.is_feature)
        dropped = [
            key if isinstance(key, str) else contents.key(find_one(key, None, width, contents.path))
            for key in (self.request.drop if contents.weights else ())
        ]
        declared = [key for key in contents.weights if not named(key, dropped)]
        require_one_weight(declared, contents.path)
        return next(iter(declared), None)

    def _annotation(self, key: Key) -> Annotation:
        """One of the file's annotations, or else a column, which is then no feature."""
        contents, keys = self.contents, list(self.annotations)
        if key in self.annotations or (isinstance(key, str) and named(key, keys)):
            column = self.annotations[keys[named(key, keys)[0]]]
        elif keys and isinstance(key, str) and not self._is_a_column(key):
            listed = f"It has {', '.join(map(repr, keys[:60]))}"
            raise ClopValueError(f"{contents.path} has no {brief(key)}.{suggestion(key, map(str, keys))} {listed}")
        else:
            j = find_one(key, contents.feature_names, len(self.is_feature), contents.path)
            column, self.is_feature[j] = contents.column(j), False
        is_declared = not contents.is_arranged and any(
            named(own, self.request.categorical) for own in (key, column.name)
        )
        return column.as_category() if is_declared else column

    def _is_a_column(self, name: str) -> bool:
        return self.contents.feature_names is not None and bool(named(name, self.contents.feature_names))

    def _dropping_and_declaring(self) -> Array:
        """Applies `drop` and `categorical`, and returns the examples that are left."""
        contents, is_kept = self.contents, np.ones(self.contents.X.shape[0], dtype=bool)
        layout = contents.feature_names, len(self.is_feature), contents.path
        samples = () if contents.descriptions is None or contents.sample_names is None else contents.sample_names
        for key in self.request.drop:
            if isinstance(key, str) and (dropped := named(key, samples)):  # they are this file's columns
                is_kept[dropped] = False
            elif not named(key, [*(contents.descriptions or ()), *self.annotations]):
                self.is_feature[find(key, *layout)] = False
        keys = [key for key in self.request.categorical if not named(key, list(self.annotations))]
        declared = [j for key in keys for j in find(key, *layout)]
        contents.texts = [j for j in contents.texts if j not in declared]
        contents.levels = dict.fromkeys(declared) | contents.levels
        return np.flatnonzero(is_kept)

    def _sample_names(self) -> Array | None:
        contents, request = self.contents, self.request
        if contents.descriptions is not None:  # `index` is then about the features
            if request.index_key is not None and not contents.is_arranged:
                keys = list(contents.descriptions)
                chosen = keys[find_one(request.index_key, keys, len(keys), contents.path)]
                contents.feature_names = contents.descriptions[chosen]
                words = list(map(str, contents.feature_names))
                require_no_formula_errors(words, lambda j: f"{contents.path}, feature {j + 1}, {chosen!r}")
            return contents.sample_names
        names = contents.sample_names if request.index_key is None else self._annotation(request.index_key).as_names()
        is_strict = not contents.declares_roles and request.model is None
        if request.index is not False and (is_strict or contents.texts or contents.feature_names is not None):
            j = find_index(contents, self._unknown_to_the_model(), names is not None, is_strict)
            if j is not None:
                names, self.is_feature[j] = contents.column(j).written, False
        for j in contents.texts if contents.declares_roles and request.model is None else ():
            if self.is_feature[j] and is_free_text(contents, j):
                self.annotations[contents.key(j)], self.is_feature[j] = contents.column(j), False
        if is_strict:
            require_sound_categories(contents, np.flatnonzero(self.is_feature))
        return names

    def _unknown_to_the_model(self) -> Array:
        features, model, names = np.flatnonzero(self.is_feature), self.request.model, self.contents.feature_names
        if model is None:
            return features
        if names is None or model.inputs.names is None:
            return features[:0] if len(features) == model.inputs.width else features
        known = {*map(plain, model.inputs.names)}
        return features[[plain(names[j]) not in known for j in features]]
