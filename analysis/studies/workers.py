"""Runs a study's tasks through joblib: in local processes, or on a Dask cluster."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...store.tables.study import Study

# Each may need a gigabyte.
MOST_DEFAULT_JOBS = 8
CONNECT_SECONDS = 10
# Reading this many pixels takes about as long as starting the workers, and as handling the smallest frame.
WORKER_COST, FRAME_COST = 500_000_000, 400_000
_ONE_AT_A_TIME = threading.Lock()

Answer = TypeVar("Answer")


class Workers:
    def __init__(self, jobs: int, client: Any = None) -> None:
        self._jobs, self._client = jobs, client

    def map(
        self, task: Callable[..., Answer], calls: Sequence[Sequence[Any]], shared: Sequence[Any] = ()
    ) -> Iterator[Answer]:
        """Runs `task` for each call, and yields the answers in order.

        `shared` are large arguments of many calls, which are sent only once.
        """
        jobs = self._jobs if len(calls) > 1 else 1
        backend: dict[str, Any] = {"backend": "loky", "n_jobs": jobs, "mmap_mode": "c"}
        if self._client:
            backend = {"backend": "dask", "n_jobs": -1, "client": self._client, "scatter": list(shared)}
            backend["wait_for_workers_timeout"] = 6 * CONNECT_SECONDS
        with joblib.parallel_config(**backend):
            parallel = joblib.Parallel(return_as="generator", batch_size=1)  # pyright: ignore[reportArgumentType]
        answers: Any = parallel(joblib.delayed(_alone)(task, *call) for call in calls)
        try:
            yield from answers
        except Exception as error:
            if type(error).__name__ in ("TerminatedWorkerError", "KilledWorker"):
                raise BandloomError("A worker died, most likely for lack of memory: use fewer.") from error
            raise


@contextmanager
def workers(
    study: Study, jobs: int | None, scheduler: str | None, to_read: Sequence[ImageDescription] = ()
) -> Iterator[Workers]:
    """Provides the workers for a study: local processes, or a Dask cluster.

    Unless told otherwise, this process works on cubes that are open in it, and on little `to_read`.
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError("`jobs=` is the number of local processes: 1 or more, and not with `scheduler=`.")
    if not scheduler:
        stored = all(isinstance(entry.scan, Path) for entry in study.entries)
        cost = sum(image.frame_count * max(math.prod(image.frame_shape), FRAME_COST) for image in to_read)
        worth_it = stored and not 0 < cost < WORKER_COST
        yield Workers(jobs or (min(joblib.cpu_count(), MOST_DEFAULT_JOBS) if worth_it else 1))
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler=` needs Dask: install it with `pip install 'bandloom[dask]'`.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at '{scheduler}' ({error}).") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError:
            raise BandloomError(f"The Dask cluster at {scheduler} has no workers.") from None
        yield Workers(-1, client)


def _alone(task: Callable[..., Answer], *arguments: Any) -> Answer:
    """Runs a task alone in its process, on one thread.

    So one cube is open at a time, and sums come out the same anywhere.
    """
    with _ONE_AT_A_TIME, threadpool_limits(1):
        return task(*arguments)
