"""AnnData objects, whose annotations can be named as the labels, the groups or the covariates."""

from typing import Any

from clop.core.errors import ClopValueError, Option, brief, suggestion


def is_annotated(X: Any) -> bool:
    return hasattr(X, "obs_names") and hasattr(X, "var_names")


def matrix_of(table: Any, layer: str | None = None) -> tuple[Any, Any]:
    """X or that layer, and the frame that describes its features."""
    table = table.to_memory() if table.isbacked else table
    layers = [*(name for name in table.layers if name), *["raw"] * (table.raw is not None)]
    if (layer is None and table.X is None) or (layer is not None and layer not in layers):
        raise ClopValueError(f"the AnnData has no {layer or 'X'}; ", Option("layer"), f" may be one of {layers}")
    if layer is None or layer in table.layers:
        return table.X if layer is None else table.layers[layer], table.var
    return table.raw.X, table.raw.var


def looked_up(table: Any, given: Any) -> Any:
    """The annotations that `given` names, or else `given` itself."""
    if isinstance(given, list | tuple) and 0 < len(given) != table.n_obs and all(isinstance(n, str) for n in given):
        return {name: looked_up(table, name) for name in given}
    if not isinstance(given, str):
        return given
    if given not in table.obs:
        listed = list(map(str, table.obs))
        raise ClopValueError(
            f"data: the AnnData has no annotation {given!r}.{suggestion(given, listed)} It has {brief(listed)}"
        )
    return table.obs[given]
