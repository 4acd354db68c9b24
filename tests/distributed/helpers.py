"""Distributed fits without Dask: each worker is a thread, and queues are the transport."""

import pickle
import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from sklearn.base import clone

from arrayboost.backends.communicator import Communicator
from arrayboost.data.partitioned import Partitions
from arrayboost.data.shard import RowShard
from tests.helpers import assert_same_model


class PeerExited(Exception):
    pass


def run_on_ranks(world_size, function):
    """Call `function(communicator)` on a thread per rank. Raise the first original error."""
    queues = [[queue.SimpleQueue() for _ in range(world_size)] for _ in range(world_size)]

    def run(rank):
        def sendrecv(value, destination, source):
            queues[rank][destination].put(pickle.dumps(value))
            if (message := queues[source][rank].get(timeout=300)) is None:
                raise PeerExited
            return pickle.loads(message)

        try:
            return function(Communicator(rank, world_size, sendrecv))
        finally:
            for outgoing in queues[rank]:
                outgoing.put(None)

    with ThreadPoolExecutor(world_size) as executor:
        futures = [executor.submit(run, rank) for rank in range(world_size)]
    for future in futures:
        if not isinstance(future.exception(), PeerExited):
            future.result()
    return [future.result() for future in futures]


def fit_distributed(model, X, y, sizes, ranks, to_device=lambda rows: rows, **row_arguments):
    """`ranks` holds the rank of each partition. X may be a list of partitions."""
    # As on a cluster, the seed is drawn once for all workers.
    bounds, start = np.cumsum([0, *sizes]), clone(model)._create_fit_start()
    parts = X if isinstance(X, list) else [X[a:b] for a, b in pairwise(bounds)]

    def function(communicator):
        shard = RowShard(tuple(sizes), tuple(ranks), communicator)
        is_local = np.repeat(ranks, sizes) == communicator.rank
        matrix = Partitions(shard, lambda index: to_device(parts[index]), max(parts, key=len)[:1])
        arrays = {
            name: to_device(a[is_local]) for name, a in row_arguments.items() if a is not None
        }
        worker_model = clone(model).set_params(n_jobs=communicator.rank + 1)
        with patch.object(worker_model, "_create_fit_start", lambda: start):
            return worker_model.fit(matrix, to_device(y[is_local]), **arrays)

    first, *others = run_on_ranks(max(ranks) + 1, function)
    for other in others:
        assert_same_model(first, other)
    return first


def assert_distributed_fit_matches(
    model, X, y, sizes=(130, 0, 1, 200), ranks=(1, 0, 2, 1), **row_arguments
):
    """The last partition has the remaining rows."""
    local = clone(model).fit(X, y, **row_arguments)
    distributed = fit_distributed(
        model, X, y, (*sizes, len(y) - sum(sizes)), (*ranks, 0), **row_arguments
    )
    assert_same_model(local, distributed)
    return local, distributed
