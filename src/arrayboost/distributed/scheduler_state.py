"""Queries of the scheduler that tell a slow cluster from one that cannot make progress."""

from typing import Any

from distributed import Client


def get_paused_workers(client: Client) -> set[str]:
    """Return the addresses of the workers that start no task, for lack of memory."""
    workers = _get_worker_info(client)
    return {address for address, info in workers.items() if info["status"] == "paused"}


def are_tasks_blocked(client: Client, futures: list[Any]) -> bool:
    """Return whether the scheduler has unfinished tasks for `futures`, but no worker runs any.

    The scheduler has no state for a task until it has built the graphs submitted before it.
    """
    keys = [future.key for future in futures]
    states = set(client.sync(client.scheduler.get_task_status, keys=keys).values())
    if None in states or states <= {"memory", "erred"}:
        return False
    assigned_tasks = client.processing()
    # A paused worker finishes the tasks that it has started, but not the others assigned to it.
    return not any(
        info["metrics"].get("task_counts", {}).get("executing")
        if info["status"] == "paused"
        else assigned_tasks.get(address)
        for address, info in _get_worker_info(client).items()
    )


def _get_worker_info(client: Client) -> dict[str, Any]:
    return client.scheduler_info(n_workers=-1)["workers"]
