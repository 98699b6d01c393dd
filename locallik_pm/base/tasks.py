"""Running independent tasks on threads or Dask workers, with progress on long runs."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial

from locallik_pm.base.settings import options, settings

QUIET_SECONDS = 3.0


def with_progress[T](items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield the items, and show a bar once they have taken a few seconds."""
    items, start, shown = iter(items), time.monotonic(), settings().progress
    for done, item in enumerate(items, 1):
        yield item
        if shown and done != total and time.monotonic() - start > QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            hidden = not (console.is_terminal or console.is_jupyter)
            yield from track(
                items, label, total, done, console=console, transient=True, disable=hidden
            )


def on_threads[T](
    task: Callable[[T], object],
    items: Sequence[T],
    label: str,
    stop: Callable[[], None] = lambda: None,
) -> None:
    """Run tasks that release the GIL. On Ctrl-C, `stop` tells those under way to end."""
    context = copy_context()  # A new thread would otherwise know nothing of `options`.
    # The caller waits in Python, where it can be interrupted, even with a single worker.
    with ThreadPoolExecutor(settings().threads) as pool:
        try:
            done = pool.map(lambda item: context.copy().run(task, item), items)
            for _ in with_progress(done, len(items), label):
                pass
        except BaseException:
            stop()
            pool.shutdown(cancel_futures=True)
            raise


def on_workers[S, T, R](
    task: Callable[[S, T], R], common: S, items: Sequence[T], label: str
) -> list[R]:
    """Return ``task(common, item)`` for each item, from the Dask client if one is set."""
    client = settings().client
    if client is None:
        return list(with_progress(map(partial(task, common), items), len(items), label))
    [sent] = client.scatter([_Parcel(common)], hash=False)
    futures = [client.submit(_alone, task, sent, _Parcel(item), pure=False) for item in items]
    try:
        return [future.result() for future in with_progress(futures, len(items), label)]
    finally:
        client.cancel(futures)


def workers() -> int:
    """Return how many tasks can run at once."""
    client = settings().client
    return settings().threads if client is None else max(sum(client.nthreads().values()), 1)


def side_by_side[S, T, R](
    task: Callable[[S, T], R], common: S, items: Sequence[T], label: str
) -> list[R]:
    """Return ``task(common, item)`` for each item: from the Dask client, or else from threads."""
    if settings().client is not None:
        return on_workers(task, common, items, label)
    if len(items) == 1:  # It may then use the threads itself.
        return [task(common, items[0])]
    found: dict[int, R] = {}

    def run(k: int) -> None:
        found[k] = _alone(task, _Parcel(common), _Parcel(items[k]))

    on_threads(run, range(len(items)), label)
    return [found[k] for k in range(len(items))]


class _Parcel[T]:
    """Keeps Dask from looking inside tuples and lists for tasks."""

    def __init__(self, content: T) -> None:
        self.content = content


def _alone[S, T, R](task: Callable[[S, T], R], common: _Parcel[S], item: _Parcel[T]) -> R:
    def run() -> R:
        with options(threads=1, progress=False):
            return task(common.content, item.content)

    # A fresh context holds no client, so the task does not send work on.
    return Context().run(run)
