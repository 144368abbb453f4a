import contextlib
import copy
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any, SupportsFloat

import torch
from torch import nn

from waferloom import _C, _ranks, _steps
from waferloom._check import TRACED_STEPS, PortingCheck
from waferloom._objective import Loss, Objective
from waferloom.errors import InvalidInputError, UnsupportedError
from waferloom.pytorch import Backend, backends
from waferloom.pytorch.sparse import SparsityAlgorithm
from waferloom.trainer._bridge import Bridge
from waferloom.trainer._loaders import Loader, apart, as_loaders, with_length
from waferloom.trainer._model import AdoptedModel
from waferloom.trainer._optimization import update_for
from waferloom.trainer._stream import Stream
from waferloom.trainer.callbacks import BuiltInCallback, Callback, Checkpoint, Logging, MixedPrecision, TrainingLoop
from waferloom.trainer.loggers import Logger

#: An ellipsis, the default, loads the newest checkpoint of the model directory. None loads nothing.
type CheckpointPath = str | os.PathLike[str] | EllipsisType | None


class Trainer:
    """Model Zoo's trainer. It trains the module in place, and docs/python.md says how that is called.

    `model` is a module or makes one, `optimizer` is one or makes one from the model, and each of `schedulers` is one or
    makes one from the optimizer. `loss` scores `model(input)` on batches `(input, target)`.
    """

    model: nn.Module
    optimizer: torch.optim.Optimizer | None = None

    def __init__(
        self,
        device: str | torch.device | None = None,
        backend: Backend | None = None,
        model_dir: str | os.PathLike[str] = "model_dir",
        model: nn.Module | Callable[[], nn.Module] | None = None,
        optimizer: torch.optim.Optimizer | Callable[[nn.Module], torch.optim.Optimizer] | None = None,
        schedulers: Any = None,
        precision: MixedPrecision | None = None,
        sparsity: Any = None,
        loop: TrainingLoop | None = None,
        checkpoint: Checkpoint | None = None,
        logging: Logging | None = None,
        callbacks: Sequence[Callback] | None = None,
        loggers: Sequence[Logger] | None = None,
        seed: int | None = None,
        autorestart: Any = None,
        *,
        loss: Loss | None = None,
    ) -> None:
        if device is not None and backend is not None:
            raise InvalidInputError("give device or backend, not both")
        if not isinstance(model, nn.Module) and isinstance(optimizer, torch.optim.Optimizer):
            raise InvalidInputError("the model is made later, so the optimizer must be too: lambda model: ...")
        if autorestart is not None:
            _C.inform("autorestart has no effect here")
        self._connect(backend or Backend(str(device or "CSX")), callbacks or [], loggers or [])
        self.backend.join_ranks()
        self.model_dir = Path(model_dir)
        self.loop = loop or TrainingLoop()
        self.checkpoint = checkpoint or Checkpoint()
        self.logging = logging or Logging()
        self.precision = precision
        self.seed = _draw_seed() if seed is None else seed
        self.sparsity = sparsity
        for given, kind in zip((loop, checkpoint, logging, precision), _SECTIONS, strict=True):
            if given is not None and not isinstance(given, kind):
                raise InvalidInputError(f"{kind.key} must be a {kind.__name__}(...), and is a {type(given).__name__}")
        if self.backend.artifact_dir is not None:
            _C.inform(f"artifact_dir has no effect under a trainer, whose reports go to {self.model_dir}")
        self._keys = copy.deepcopy(self._init_keys())

        self._bridge.call("pre_setup")
        torch.manual_seed(self.seed)
        native_model = self._adopt(model, loss)
        self._add_optimizer(optimizer, schedulers)
        update = self._bridge.update
        self._owner = _C.make_trainer(
            _C.Value(self._keys, ""),
            native_model,
            update.native if update else None,
            update.native_schedulers if update else [],
            self._bridge,
            TRACED_STEPS if self.backend.validate_only else 1,
        )

    def __del__(self) -> None:
        for callback in self.all_callbacks if hasattr(self, "_owner") else []:
            callback.finalize(self)

    def fit(
        self, train_dataloader: Loader, val_dataloader: Loader | None = None, ckpt_path: CheckpointPath = ...
    ) -> None:
        """Ctrl-C finishes the step, saves a checkpoint and raises KeyboardInterrupt."""
        if self.optimizer is None:
            raise InvalidInputError("training needs an optimizer, and there is none")
        training = self._for_training(train_dataloader)
        loaders = as_loaders(val_dataloader)
        with self._running(loaders, ckpt_path, train_dataloader):
            self._native.fit(training, [self._for_validation(each) for each in loaders], ckpt_path)

    def validate(self, val_dataloader: Loader, ckpt_path: CheckpointPath = ...) -> float:
        """Returns the mean of the batches' losses."""
        with self._running([val_dataloader], ckpt_path):
            return self._native.validate(self._for_validation(val_dataloader), ckpt_path)

    def validate_all(
        self, val_dataloaders: Loader, ckpt_paths: CheckpointPath | Sequence[CheckpointPath] = ...
    ) -> None:
        """Each checkpoint on each loader. A file name may be a glob."""
        loaders = as_loaders(val_dataloaders)
        paths: list[Any] = list(ckpt_paths) if isinstance(ckpt_paths, list | tuple) else [ckpt_paths]
        with self._running(loaders, paths):
            self._native.validate_all([self._for_validation(each) for each in loaders], paths)

    def save_checkpoint(self) -> str:
        """Between steps only. Returns its path, or on any rank but the first does nothing and returns ""."""
        self._bridge.adopted.take_in_changes()
        return self._native.save_checkpoint()

    def stop(self) -> None:
        """Makes `fit` end after the present step."""
        self._native.stop()

    def log_metrics(self, **metrics: SupportsFloat) -> None:
        """They reach the loggers on log steps. Inside a step they may be its tensors."""
        native, prefix = self._native, "".join(f"{scope}/" for scope in self._scopes)
        log = _steps.step_closure(
            lambda values: native.log_metrics({prefix + key: float(values[key]) for key in values})
        )
        log(metrics)

    @contextlib.contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        """Within it, the names given to `log_metrics` start with `name/`."""
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def get_callback[Kind](self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self.all_callbacks if isinstance(each, kind)), None)

    @property
    def all_callbacks(self) -> list[Callback]:
        return [*self.callbacks, *self.loggers]

    @property
    def global_step(self) -> int:
        return self._native.global_step

    @property
    def is_log_step(self) -> bool:
        return self._native.is_log_step

    @property
    def _native(self) -> _C.Trainer:
        return self._bridge.native

    def _connect(self, backend: Backend, callbacks: Sequence[Callback], loggers: Sequence[Logger]) -> None:
        """All that a trainer needs whose C++ side `main` makes."""
        for given, kind in ((callbacks, Callback), (loggers, Logger)):
            if wrong := [each for each in given if not isinstance(each, kind)]:
                raise InvalidInputError(f"{wrong[0]!r} is no {kind.__name__}; give instances of its subclasses")
        if sections := [type(each).__name__ for each in callbacks if isinstance(each, _SECTIONS)]:
            raise InvalidInputError(f"a {sections[0]} is an argument of the trainer's own, and none of its callbacks")
        self.backend = backend
        self.callbacks = [each for each in callbacks if not isinstance(each, Logger)]
        self.loggers = [*loggers, *(each for each in callbacks if isinstance(each, Logger))]
        self.loop = TrainingLoop()
        self.schedulers: list[Any] = []
        self._scopes: list[str] = []
        self._validation_loaders: dict[int, tuple[Loader, _C.DataLoader]] = {}
        self._bridge = Bridge(self)
        backend.make_current()

    def _init_keys(self) -> dict[str, Any]:
        def built_in(chosen: Sequence[Callback]) -> list[dict[str, Any]]:
            return [{each.name: each.arguments} for each in chosen if isinstance(each, BuiltInCallback)]

        keys = self.backend.init_keys()
        keys |= {each.key: each.keys() for each in (self.loop, self.checkpoint, self.logging, self.precision) if each}
        if self.precision and (level := backends.csx.precision.optimization_level) != 1:
            keys["precision"].setdefault("precision_opt_level", level)
        if (sparsity := self.sparsity) is not None:
            keys["sparsity"] = sparsity.config if isinstance(sparsity, SparsityAlgorithm) else sparsity
        return keys | {
            "model_dir": self.model_dir,
            "seed": self.seed,
            "callbacks": keys["callbacks"] + built_in(self.callbacks),
            "loggers": built_in(self.loggers),
        }

    def _adopt(self, model: Any, loss: Loss | None, device: torch.device | None = None) -> _C.Model:
        device = device or self.backend.device
        if callable(model) and not isinstance(model, nn.Module):
            # Weights that will be needed are drawn on the host, so that a seed gives the same ones on both devices.
            with contextlib.nullcontext() if self.backend.is_e2e_execution else device:
                model = model()
        self._bridge.adopted = AdoptedModel(model, device)
        self._bridge.objective = Objective(model, loss)
        self.model = model
        return self._bridge.adopted.to_native(self._bridge.forward)

    def _add_optimizer(self, optimizer: Any, schedulers: Any) -> None:
        given = [] if schedulers is None else schedulers if isinstance(schedulers, list | tuple) else [schedulers]
        if optimizer is None:
            if given:
                raise InvalidInputError("schedulers need an optimizer")
            return
        made = optimizer(self.model) if callable(optimizer) else optimizer
        self.optimizer = made
        self.schedulers = [each(made) if callable(each) else each for each in given]
        _C.require_same_on_ranks("optimizer", [_plain_settings(group) for group in getattr(made, "param_groups", [])])
        self._bridge.update = update_for(made, self.schedulers, self._bridge.around_scheduler)

    def _stream(self, loader: Loader) -> Stream:
        return Stream(loader, self._bridge.structures, self._bridge.seed, is_for_csx=self.backend.is_csx)

    def _for_training(self, loader: Loader) -> _C.DataLoader:
        training = self._stream(loader)
        counts_epochs = self.loop.num_epochs or not (self.loop.num_steps or self.loop.max_steps)
        if training.length is None and counts_epochs and not self.loop.steps_per_epoch:
            raise InvalidInputError(
                "the loader has no length, so give the loop num_steps, max_steps or steps_per_epoch"
            )
        return training.to_native()

    def _for_validation(self, loader: Loader) -> _C.DataLoader:
        """The same loader gives the same object, by which the trainer knows that its pass is compiled."""
        if id(loader) not in self._validation_loaders:
            stream = self._stream(with_length(apart(loader), self.loop.eval_steps))
            stream.require_whole_batches(self.loop.eval_steps)
            self._validation_loaders[id(loader)] = loader, stream.to_native()
        return self._validation_loaders[id(loader)][1]

    @contextlib.contextmanager
    def _running(self, val_dataloaders: list[Loader], ckpt_paths: Any, train_dataloader: Any = None) -> Iterator[None]:
        if changed := [key for key, value in self._init_keys().items() if value != self._keys.get(key)]:
            raise UnsupportedError(
                f"the trainer's {' and '.join(changed)} changed after it was made, itself or by a flag of backends.csx; "
                "make a new trainer"
            )
        bridge = self._bridge
        bridge.train_dataloader = train_dataloader
        bridge.val_dataloaders = val_dataloaders
        bridge.ckpt_paths = ckpt_paths
        bridge.check = PortingCheck()
        self.backend.make_current()
        if self.backend.is_e2e_execution:
            self._native.start()
            if bridge.update is not None:
                bridge.update.before_run(self._native)
        try:
            with bridge.check.watching() if self.backend.validate_only else contextlib.nullcontext():
                yield
        finally:
            _steps.present.defer = None
        if self.backend.is_e2e_execution:
            bridge.show_update_state()


_SECTIONS: tuple[type[TrainingLoop | Checkpoint | Logging | MixedPrecision], ...] = (
    TrainingLoop,
    Checkpoint,
    Logging,
    MixedPrecision,
)


def _draw_seed() -> int:
    seed = _ranks.draw_seed()
    _C.warn(f"No seed is set. To repeat this run, give seed={seed}")
    return seed


def _plain_settings(group: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in group.items() if isinstance(value, int | float | str | tuple)}
