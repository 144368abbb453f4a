"""Any iterable, as the stream of batches that the C++ trainer reads."""

import contextlib
import itertools
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from waferloom import _C, _batches, _ranks
from waferloom._steps import Tensors
from waferloom.errors import InvalidInputError, UnsupportedError

#: The batches of an epoch, for a loader that has no length. It is the most that a run can have.
ENDLESS = 2**31 - 1


class Stream:
    """A loader's batches, epoch after epoch. The trainer asks for them by their number.

    What the loader draws from PyTorch's generator depends only on the seed and that number, so a resumed run gets the
    batches of the unbroken one.
    """

    def __init__(
        self, loader: Iterable[Any], structures: _batches.Structures, seed: Callable[[], int], *, is_for_csx: bool
    ) -> None:
        if not isinstance(loader, Iterable):
            raise InvalidInputError(f"a loader is any iterable of batches, and a {type(loader).__name__} is none")
        self.length = _batches.length_of(loader)
        self._loader = loader
        self._shared = _ranks.shared(loader)
        self._structures = structures
        self._seed = seed
        self._is_for_csx = is_for_csx
        self._drawn = 0
        self._batches: Iterator[Any] = iter(())
        self._first_seed = seed()
        first = self._draw()
        self._example = structures.flatten(first)
        self._plain_parts: str | None = self._describe_plain_parts(first)
        #: The batch that has given the shapes, until it is asked for.
        self._waiting = [first]
        if is_for_csx and (wide := [name for name, tensor in self._example.items() if tensor.dtype == torch.float64]):
            raise UnsupportedError(f"part '{wide[0]}' of the batch is float64, which the wafer lacks; give float32")

    def to_native(self) -> _C.DataLoader:
        return _C.DataLoader(self, _batches.size_of(self._example), self.length or ENDLESS)

    def require_whole_batches(self, count: int | None) -> None:
        """So that a validation does not fail only once all the training is done. `count` of them will be read."""
        loader = self._loader
        if not self._is_for_csx or not isinstance(loader, torch.utils.data.DataLoader) or loader.drop_last:
            return
        samples, size = _batches.length_of(loader.sampler), loader.batch_size
        if samples and size and samples > size and samples % size and (count is None or count * size > samples):
            raise InvalidInputError(
                f"the validation loader's last batch has {samples % size} samples, and the others {size}. A step on "
                f"CSX has one shape: set drop_last=True, or use a batch size that divides {samples}"
            )

    def example(self) -> Tensors:
        return self._example

    def batch_at(self, number: int) -> Tensors:
        waiting, self._waiting = self._waiting, []
        can_start_again = not isinstance(self._loader, Iterator) and not hasattr(self._loader, "has_closed_step")
        # A checkpoint may have brought another seed since.
        is_outdated = (
            bool(waiting) and self._first_seed != self._seed() and can_start_again and not self._has_generator()
        )
        if waiting and number == 0 and not is_outdated:
            return self._structures.flatten(waiting[0])
        # A loader with a generator of its own has to go through every epoch to draw the same order.
        can_skip = self.length and number >= self._drawn + self.length and not self._has_generator()
        if number < self._drawn or is_outdated or can_skip:
            self._drawn = number - number % self.length if self.length else 0
            self._batches = iter(())
        while self._drawn < number:
            self._draw()
        return self._checked(self._draw())

    def has_closed_step(self) -> bool:
        return bool(getattr(self._loader, "has_closed_step", False))

    def _has_generator(self) -> bool:
        owners = (self._loader, getattr(self._loader, "sampler", None))
        return any(getattr(owner, "generator", None) is not None for owner in owners)

    def _draw(self) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(hash((self._seed(), self._drawn)) % 2**63)
            if not (drawn := list(itertools.islice(self._batches, 1))):
                with _sparing_new_workers():
                    self._batches = iter(self._shared)
                drawn = list(itertools.islice(self._batches, 1))
        if not drawn:
            raise InvalidInputError(
                f"the loader has run dry after {self._drawn} batches, and does not start again; give a list or a "
                "DataLoader in place of an iterator, or fewer steps"
                if self._drawn
                else "the loader gives no batch; with drop_last, it needs at least a batch's worth of samples"
            )
        self._drawn += 1
        return drawn[0]

    def _checked(self, batch: Any) -> Tensors:
        tensors = self._structures.flatten(batch)
        if self._is_for_csx:
            _batches.require_shapes_of(self._example, tensors, self._drawn)
            if self._plain_parts not in (None, self._describe_plain_parts(batch)):
                self._plain_parts = None
                _C.warn(
                    f"Batch {self._drawn} differs from the first in a part that is no tensor, such as text. On CSX the "
                    "model sees only the first's; if it depends on that part, make it a number"
                )
        return tensors

    @staticmethod
    def _describe_plain_parts(batch: Any) -> str:
        tensors, rebuild = _batches.flatten(batch)
        return repr(rebuild(dict.fromkeys(tensors, torch.Tensor)))  # type: ignore[arg-type]


@contextlib.contextmanager
def _sparing_new_workers() -> Iterator[None]:
    """A terminal sends Ctrl-C to a loader's workers too. They inherit this mask, and so serve until the run has stopped."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
