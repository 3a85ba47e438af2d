"""Compiled loops. Small problems do without them, since numba takes a third of a second to load and seconds to compile.

A loop that runs `on_demand` is plain Python until compiling pays. If it is written with `each` and the forms below it,
Python runs it as array code. Either way it does the same arithmetic.
"""

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

import numpy as np

from clop.numerics.tuning import PATIENCE

type Loop = Callable[..., Any]

_patience = PATIENCE
_callable_from_loops: list[tuple[Loop, Loop]] = []  # what is called and its source, until numba has been told


def is_worth_compiling(nanoseconds: float) -> bool:
    """For a job that would take this long without the compiler. Such jobs add up, and once it is loaded it is used."""
    global _patience
    _patience -= nanoseconds
    return _patience < 0 or "numba" in sys.modules


def compiled(function: Loop, **options: Any) -> Any:
    """Compile with numba. Import a module that uses this inside a function, so that `import clop` stays quick."""
    import numba

    # No 'nnan' or 'ninf': the loops meet missing values and infinite bounds.
    usual: dict[str, Any] = {
        "nogil": True,
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    }
    loop = numba.njit(**usual | options)(function)
    with suppress(RuntimeError):  # nowhere to write the cache
        loop._cache = _forgiving_cache()(function)
    return loop


def inner(function: Loop) -> Any:
    """For what only compiled code calls. An entry from Python would take as long to compile as the function does."""
    return compiled(function, no_cpython_wrapper=True)


def inlined(function: Loop) -> Any:
    return compiled(function, inline="always")


def on_demand(nanoseconds: Callable[..., float]) -> Callable[[Loop], Loop]:
    """`nanoseconds` is given the loop's arguments, and foresees its time as plain Python."""

    def decorate(function: Loop) -> Loop:
        @cache
        def quick() -> Any:
            _teach_numba()
            return compiled(function, fastmath=False)

        @wraps(function)
        def run(*arguments: Any) -> Any:
            global _patience
            if "numba" in sys.modules or is_worth_compiling(foreseen := nanoseconds(*arguments)):
                return quick()(*arguments)
            start = time.perf_counter_ns()
            with np.errstate(all="ignore"):
                result = function(*arguments)
            _patience += foreseen - (time.perf_counter_ns() - start)
            return result

        _callable_from_loops.append((run, function))
        return run

    return decorate


def helper(function: Loop) -> Loop:
    """Plain Python that a loop on demand may call, compiled or not."""
    _callable_from_loops.append((function, function))
    return function


def each(count: int) -> Iterable[Any]:
    """range(count) when compiled; in Python, all of it as one slice."""
    return (slice(count),)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(condition, chosen, otherwise)


def greatest(so_far: Any, values: Any) -> Any:
    """NaN never is."""
    return np.fmax.reduce(values, initial=so_far)


def total(values: Any) -> Any:
    return values.sum()


def as_column(values: Any) -> Any:
    """For the outer of two loops over `each`."""
    return values[:, None]


_SCALAR_FORMS: dict[Loop, Loop] = {
    each: lambda count: range(count),
    where: lambda condition, chosen, otherwise: chosen if condition else otherwise,
    greatest: lambda so_far, values: values if values > so_far else so_far,
    total: lambda values: values,
    as_column: lambda values: values,
}
_callable_from_loops += _SCALAR_FORMS.items()


def _teach_numba() -> None:
    from numba.core.compiler_lock import global_compiler_lock
    from numba.extending import overload

    with global_compiler_lock:
        while _callable_from_loops:
            called, source = _callable_from_loops.pop()
            # Loops vectorise only if the forms are inlined before they reach LLVM.
            inline = "always" if called in _SCALAR_FORMS else "never"
            options: dict[str, Any] = {"jit_options": {"error_model": "numpy"}, "strict": False, "inline": inline}
            overload(called, **options)(lambda *_, source=source: source)


@cache
def _forgiving_cache() -> Any:
    from numba.core.caching import FunctionCache

    class ForgivingCache(FunctionCache):
        """A damaged file or a full disk costs a compile, where numba's own cache would raise."""

        def load_overload(self, *arguments: Any) -> Any:
            with suppress(Exception):
                return super().load_overload(*arguments)
            with suppress(OSError):
                self.flush()
            return None

        def save_overload(self, *arguments: Any) -> None:
            with suppress(Exception):
                super().save_overload(*arguments)

    return ForgivingCache
