"""What loops ask about the cluster that they run on. Here one process does everything."""

from typing import Any


class ClusterConfig(dict[str, Any]):
    """The keys of `backend.cluster_config`. Of those, `num_csx` goes into the estimate."""


def is_master_ordinal(local: bool = False) -> bool:
    return True


def is_streamer() -> bool:
    return False
