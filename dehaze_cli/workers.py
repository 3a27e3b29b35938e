"""Runs jobs on a few threads at once, and gives their results in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")


def map_in_order(
    work: Callable[[Job], Result], jobs: Sequence[Job], most: int, share_cores: bool = True
) -> Iterator[Result]:
    """With `share_cores` the workers divide torch's threads among them; without, each may use all."""
    threads = torch.get_num_threads()
    workers = max(1, min(threads, most, len(jobs)))
    each = threads // workers if share_cores else threads
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
    queue: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            queue.append(pool.submit(work, job))
            if len(queue) > 8 * workers:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(threads)
