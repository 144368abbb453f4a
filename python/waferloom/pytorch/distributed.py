"""What loops ask about the cluster that they run on: the ranks that torchrun or srun has started, or else just one."""

from typing import Any

from waferloom import _C


class ClusterConfig(dict[str, Any]):
    """The keys of `backend.cluster_config`. Of those, `num_csx` sets the wafers that share each batch."""


def get_ordinal() -> int:
    """This process's rank."""
    return _C.launched_rank()


def is_master_ordinal(local: bool = False) -> bool:
    """Whether this is the rank that logs and saves. There is one for all hosts, so `local` changes nothing."""
    return get_ordinal() == 0


def barrier() -> None:
    """Waits for all ranks that have wafers, as before they load what the first has saved."""
    _C.wait_for_ranks("a barrier")


def is_streamer() -> bool:
    return False
