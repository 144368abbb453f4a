"""`torch.csx`, which PyTorch expects beside a device, as it has `torch.cuda`."""

import contextlib

import torch

from waferloom import _C


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def device(_index: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def synchronize(device: object = None) -> None:
    """Runs all that is pending."""
    _C.run_pending()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


# Each random op draws its key from the CPU's generator, so the device has no state of its own.
def manual_seed_all(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


def get_rng_state(device: object = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: object = None) -> None:
    torch.set_rng_state(new_state)


def _is_in_bad_fork() -> bool:
    return False
