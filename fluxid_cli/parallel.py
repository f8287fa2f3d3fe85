"""A parallel loop over the rows of a batch, for tasks that release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
# In nanoseconds; heuristic. Below this cost, waking another thread takes longer than it saves.
_MIN_PARALLEL_COST = 50_000
# In nanoseconds; heuristic. Short slices keep Ctrl-C responsive and balance uneven rows.
_MAX_SLICE_COST = 50_000_000


def run_in_parallel(task: Callable[[slice], object], row_count: int, cost_per_row: float) -> None:
    """Call `task` on disjoint slices that cover the rows, on up to `THREAD_COUNT` threads.

    The calling thread takes part, and an exception in any slice propagates to it.

    Args:
        cost_per_row: A rough estimate in nanoseconds, or in elementary operations. It determines
            only the number of slices.
    """
    total_cost = row_count * cost_per_row
    if total_cost <= _MIN_PARALLEL_COST:
        task(slice(None))
        return
    thread_count = min(THREAD_COUNT, row_count)
    slices_per_thread = 1 + int(total_cost / thread_count / _MAX_SLICE_COST)
    slice_count = min(row_count, thread_count * slices_per_thread)
    pending = [
        slice(row_count * i // slice_count, row_count * (i + 1) // slice_count)
        for i in range(slice_count)
    ]

    def run_pending_slices() -> None:
        while True:
            try:
                rows = pending.pop()
            except IndexError:
                return
            task(rows)

    futures = [
        _get_thread_pool(os.getpid()).submit(run_pending_slices) for _ in range(thread_count - 1)
    ]
    try:
        run_pending_slices()
    finally:
        pending.clear()  # after an exception, the other threads stop at the end of their slices
    for future in futures:
        future.result()


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per `process_id`, because threads do not survive a fork."""
    return ThreadPoolExecutor(THREAD_COUNT - 1, thread_name_prefix="fluxid")
