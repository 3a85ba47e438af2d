"""Running many pieces of work: on joblib's workers if asked, with a progress bar if it takes long."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

PATIENCE = 2.0  # seconds of work before a bar appears
_inside_a_bar = ContextVar("inside_a_bar", default=False)


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """The items, with one bar for the outermost long loop, on a terminal or in a notebook."""
    if total < 2 or _inside_a_bar.get() or not _someone_is_watching():
        yield from items
        return
    _inside_a_bar.set(True)
    bar, start = None, time.monotonic()
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is not None:
                bar.update()
            elif done < total and time.monotonic() - start > PATIENCE:
                from tqdm import tqdm

                class Bar(tqdm):
                    _lock = threading.RLock()  # its own is a semaphore, which a notebook's end reports as leaked

                bar = Bar(total=total, initial=done, desc=label, leave=False)
    finally:
        _inside_a_bar.set(False)
        if bar is not None:
            bar.close()


def worker_count(n_jobs: int | None) -> int:
    """How many workers `run` would use. Without joblib loaded, nobody can have configured any."""
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if n_jobs is None and backend.nesting_level:
        return 1
    return int(backend.effective_n_jobs(n_jobs or configured or backend.default_n_jobs))


def stream[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, label: str
) -> Iterator[Result]:
    """work(item) for each item, in order. Seeds belong in the items, so that the workers change nothing."""
    results: Any = map(work, items)
    if len(items) > 1 and (workers := worker_count(n_jobs)) > 1:
        import joblib

        backend = joblib.parallel.get_active_backend()[0]
        # Plain multiprocessing refuses closures, and runs a script without a main guard again in each worker.
        other = "loky" if isinstance(backend, joblib.parallel.MultiprocessingBackend) else None
        streams = other or backend.supports_return_generator
        parallel = joblib.Parallel(workers, other, return_as="generator" if streams else "list")
        results = parallel(joblib.delayed(work)(item) for item in items)
    return progress(results, len(items), label)


def run[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, label: str
) -> list[Result]:
    return list(stream(work, items, n_jobs, label))
