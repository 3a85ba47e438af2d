"""Spreading work over as many threads as BLAS is allowed."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from clop.numerics.tuning import WORTH_THREADS

_turn = threading.RLock()  # BLAS's limit is the whole process's, so one thread at a time sets it and puts it back
_held: list[int] = []  # by that thread: the threads that it took


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # so that its pool is found as well as numpy's
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, because threads do not survive a fork.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="clop")


def _allowed_threads() -> int:
    """As many as BLAS has. Where none is found, as with Apple's Accelerate: the environment's limit, and the cores'."""
    if libraries := _blas().lib_controllers:
        return min(library.num_threads for library in libraries)
    import joblib

    asked = (os.environ.get(name, "").partition(",")[0] for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    return min([joblib.cpu_count(), *(int(text) for text in asked if text.isdecimal() and int(text))])


@contextmanager
def own_threads() -> Iterator[int]:
    """Take over BLAS's threads, which would otherwise spin against ours. Yields how many there are."""
    if not _turn.acquire(blocking=False):  # another thread is using them
        yield 1
        return
    with ExitStack() as undo:
        undo.callback(_turn.release)
        if not _held:
            _held.append(_allowed_threads())
            undo.callback(_held.clear)
            undo.enter_context(_blas().limit(limits=1))
        yield _held[0]


def spread[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], nanoseconds: float) -> list[Result]:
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
