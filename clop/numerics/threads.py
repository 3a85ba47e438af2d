"""Compiled loops, and spreading them over as many threads as BLAS is allowed."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from clop.numerics.tuning import WORTH_THREADS

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders = 0
_before: list[int] = []  # each BLAS library's threads


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile with numba. Import a module that uses this inside a function, so that `import clop` stays quick."""
    import numba

    # No 'nnan' or 'ninf': the loops meet missing values and infinite bounds.
    options |= {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write the cache
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    return compiled(function, inline="always")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # so that its pool is found as well as numpy's
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, because threads do not survive a fork.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="clop")


@contextmanager
def own_threads() -> Iterator[int]:
    """Take over BLAS's threads, which would otherwise spin against ours. Yields how many there are."""
    global _holders, _before
    with _lock:
        if not _holders:
            _before = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _holders += 1
    try:
        yield min(_before, default=os.cpu_count() or 1)
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                for library, threads in zip(_blas(), _before, strict=True):
                    library.set_num_threads(threads)


def spread(work: Callable[[Item], Result], items: Sequence[Item], nanoseconds: float) -> list[Result]:
    """[work(item) for item in items], on threads if the estimated time warrants it. The work must release the GIL."""
    if len(items) < 2 or nanoseconds < WORTH_THREADS or threading.current_thread().name.startswith("clop"):
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def drain() -> None:
        try:
            while True:
                try:
                    position = waiting.pop()
                except IndexError:
                    return
                results[position] = work(items[position])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    with own_threads() as threads:
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
        try:
            drain()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return results
