"""Spreading work over the cores, without changing the caller's thread settings."""

import contextlib
import ctypes
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def on_every_core(work: Callable[[_In], _Out], batches: Iterable[_In]) -> Iterator[_Out]:
    """Like `map`, on threads, reading only a little ahead."""
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        running: deque[Future[_Out]] = deque()
        for batch in batches:
            running.append(pool.submit(work, batch))
            if len(running) > 2 * cores:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def use_one_core() -> contextlib.AbstractContextManager[None]:
    """Within the block, PyTorch computes on the calling thread only.

    Its own threads would compete with ours, and once they exist a forked child hangs on them.
    """
    return _use_threads(1)


@contextlib.contextmanager
def within_quota() -> Iterator[None]:
    """PyTorch and BLAS start a thread for each of the host's cores, even under a CPU quota."""
    import torch
    from threadpoolctl import threadpool_limits

    threads = min(torch.get_num_threads(), usable_cores())
    with threadpool_limits(threads, "blas"), _use_threads(threads):
        yield


@contextlib.contextmanager
def _use_threads(count: int) -> Iterator[None]:
    """`torch.set_num_threads` also sets the default for threads yet to start, so this uses the
    per-thread settings of OpenMP and MKL instead.
    """
    import torch

    threads = torch.get_num_threads()  # this also applies PyTorch's default to a new thread
    set_openmp, set_mkl = _thread_setters()
    set_openmp(count)
    mkl_threads = set_mkl(count)
    try:
        yield
    finally:
        set_mkl(mkl_threads)
        set_openmp(threads)


@functools.cache
def _thread_setters() -> list[Callable[[int], int]]:
    """From the libraries that PyTorch is linked with. A build may lack either."""
    import torch

    linked = ctypes.CDLL(torch._C.__file__)
    names = "omp_set_num_threads", "MKL_Set_Num_Threads_Local"
    return [getattr(linked, name, lambda threads: 0) for name in names]


class ThreadPool:
    """A lasting pool. A forked child inherits none of its threads, so it starts its own."""

    def __init__(self, name: str, threads: int | None = None) -> None:
        self._new = functools.partial(ThreadPoolExecutor, threads, name)
        self._by_process: dict[int, ThreadPoolExecutor] = {}

    def submit(self, work: Callable[..., _Out], *arguments: Any) -> Future[_Out]:
        return self._by_process.setdefault(os.getpid(), self._new()).submit(work, *arguments)
