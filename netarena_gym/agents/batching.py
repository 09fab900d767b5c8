"""Gathering calls from many threads into batches."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

RequestT = TypeVar("RequestT")
ResultT = TypeVar("ResultT")

_MAX_WAIT_SECONDS = 0.5
_WAIT_SHARE_OF_BATCH_TIME = 0.1


class Batcher(Generic[RequestT, ResultT]):
    """A callable that gathers requests from many threads, and passes them to `work` in batches.

    Each call blocks until its own result is there. Whichever caller comes first runs `work` for all who wait, so there
    is no background thread to stop.

    Args:
        work: the function that takes a batch of requests, and returns their results in the same order.
    """

    def __init__(self, work: Callable[[Sequence[RequestT]], Sequence[ResultT]]) -> None:
        self._work = work
        self._waiting: list[tuple[RequestT, Future[ResultT]]] = []
        self._changed = threading.Condition()
        self._busy = False
        self._expected = 1
        self._wait_seconds = 0.0

    def __call__(self, request: RequestT) -> ResultT:
        future: Future[ResultT] = Future()
        with self._changed:
            self._waiting.append((request, future))
            self._changed.notify_all()
            self._changed.wait_for(lambda: future.done() or not self._busy)
            if future.done():
                return future.result()
            self._busy = True
            # Wait briefly for the last batch's callers, who are stepping their environments and will soon ask again.
            self._changed.wait_for(lambda: len(self._waiting) >= self._expected, self._wait_seconds)
            batch, self._waiting = self._waiting, []
        self._run(batch)
        return future.result()

    def _run(self, batch: list[tuple[RequestT, Future[ResultT]]]) -> None:
        """Run one batch, give each caller its result or the error, and set how long the next batch waits to fill."""
        started = time.monotonic()
        try:
            for (_, future), result in zip(batch, self._work([request for request, _ in batch]), strict=True):
                future.set_result(result)
        except BaseException as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        with self._changed:
            self._wait_seconds = min(_MAX_WAIT_SECONDS, (time.monotonic() - started) * _WAIT_SHARE_OF_BATCH_TIME)
            self._expected = len(batch) + len(self._waiting)
            self._busy = False
            self._changed.notify_all()
