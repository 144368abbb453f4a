"""Tells the device which module is running, for errors and reports."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from torch import nn

from waferloom import _C

_paths: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()


def name_modules(model: nn.Module, prefix: str = "") -> None:
    """From now on, errors and reports give an op of these modules its module's path."""
    _paths.update({module: path for path, module in model.named_modules(prefix=prefix) if path})


@contextlib.contextmanager
def following_modules() -> Iterator[None]:
    def enter(module: nn.Module, _args: Any) -> None:
        if module in _paths:
            _C.enter_module(_paths[module])

    def leave(module: nn.Module, _args: Any, _output: Any) -> None:
        if module in _paths:
            _C.leave_module()

    with (
        nn.modules.module.register_module_forward_pre_hook(enter),
        nn.modules.module.register_module_forward_hook(leave, always_call=True),
    ):
        yield
