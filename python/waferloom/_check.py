"""The porting check. It notes each op that the device refuses, makes up that op's results, and so finds the next."""

import contextlib
import io
import math
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from waferloom import _C
from waferloom.errors import PortingError, UnsupportedError

#: How often a step is traced, to see whether its graph stays the same.
TRACED_STEPS = 5

_active: list["PortingCheck"] = []


class PortingCheck:
    def __init__(self) -> None:
        self._findings: list[str] = []
        #: The lines whose reads get the other of two made-up values, and the line of the latest read.
        self._turned: set[str] = set()
        self._latest_read: str | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Whatever ends the traced code early is raised together with the findings so far."""
        _active.append(self)
        try:
            with _StandingIn(self):
                yield
        except PortingError:
            raise
        except UnsupportedError as error:
            raise PortingError([*self._findings, str(error)]) from None
        except Exception as error:
            if not self._findings:
                raise
            frame = traceback.extract_tb(error.__traceback__)[-1]
            ending = (
                f"the check ended early at {frame.filename}:{frame.lineno}, perhaps from going on without a value: "
                f"{type(error).__name__}: {error}"
            )
            raise PortingError([*self._findings, ending]) from error
        finally:
            _active.pop()

    def past_guards[Result](self, code: Callable[[], Result]) -> Result:
        """Where a made-up value trips a guard, such as `assert not x.isnan().any()`, runs the code again with another."""
        while True:
            self._latest_read = None
            try:
                # That other value is an ordinary number, and must not be taken for a real one.
                with contextlib.redirect_stdout(io.StringIO()) if self._turned else contextlib.nullcontext():
                    return code()
            except Exception:
                if self._latest_read is None or self._latest_read in self._turned:
                    raise
                self._turned.add(self._latest_read)

    def made_up_value(self, dtype: torch.dtype) -> float:
        self._latest_read = _C.source_line()
        is_turned = self._latest_read in self._turned
        if dtype.is_floating_point:
            return 1.0 if is_turned else math.nan
        return not is_turned if dtype == torch.bool else int(not is_turned)

    def note(self, error: UnsupportedError) -> None:
        finding = str(error)
        place = re.search(r" at .+?:\d+\b", finding)
        is_gradient = torch._C._current_autograd_node() is not None
        # An op that cannot go on the wafer takes its gradient with it.
        if is_gradient and place and any(re.search(re.escape(place[0]) + r"\b", other) for other in self._findings):
            return
        # The layers of a model share their lines.
        if _without_module(finding) not in map(_without_module, self._findings):
            self._findings.append(finding)

    def raise_findings(self) -> None:
        if self._findings:
            raise PortingError(self._findings)


@contextlib.contextmanager
def noting_refusals() -> Iterator[None]:
    """For code that PyTorch runs with all modes off. Under a check, a refusal is noted and only ends the block."""
    try:
        yield
    except UnsupportedError as error:
        if not _active:
            raise
        _active[-1].note(error)


def _without_module(finding: str) -> str:
    return re.sub(r" in module '.*?'", "", finding)


class _StandingIn(TorchDispatchMode):
    def __init__(self, check: PortingCheck) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._check = check

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return op(*args, **(kwargs or {}))
        except UnsupportedError as error:
            if not _C.is_tracing():
                raise
            self._check.note(error)
            if op is torch.ops.aten._local_scalar_dense.default:
                return self._check.made_up_value(args[0].dtype)
            return _made_up_results(op, args, kwargs or {})


def _made_up_results(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
    """They have the shapes of the real ones. A float that reaches the host is NaN, and so never passes for a value."""
    device = torch.device(kwargs.get("device") or "csx")
    given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]

    def run_on(place: str) -> Any:
        copies = {id(tensor): torch.ones(tensor.shape, dtype=tensor.dtype, device=place) for tensor in given}
        originals = {id(copies[id(tensor)]): tensor for tensor in given}
        own_args, own_kwargs = tree_map_only(Tensor, lambda tensor: copies[id(tensor)], (args, kwargs))
        results = op(*own_args, **(own_kwargs | ({"device": place} if "device" in kwargs else {})))
        return tree_map_only(
            Tensor,
            lambda result: originals[id(result)] if id(result) in originals else _filler(result, device),
            results,
        )

    # Without data where that is enough, since the tensors may be large.
    with contextlib.suppress(Exception):
        return run_on("meta")
    return run_on("cpu")


def _filler(like: Tensor, device: torch.device) -> Tensor:
    is_real = like.is_floating_point() or like.is_complex()
    if device.type != "csx":
        return torch.full(like.shape, math.nan if is_real else 1, dtype=like.dtype, device=device)
    # A type that the wafer lacks would be found again at every op that follows.
    dtype = torch.float32 if is_real and like.dtype not in (torch.bfloat16, torch.float16) else like.dtype
    return torch.zeros(like.shape, dtype=dtype, device=device)
