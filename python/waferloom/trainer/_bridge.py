"""Gives the C++ trainer's hooks, which come without arguments, those that Model Zoo's callbacks expect."""

import weakref
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from waferloom import _C, _steps
from waferloom._batches import Structures
from waferloom._check import PortingCheck
from waferloom._objective import Objective, Outputs
from waferloom._steps import Tensors
from waferloom.pytorch.metrics import Metric
from waferloom.trainer._hooks import Callback, State
from waferloom.trainer._model import AdoptedModel
from waferloom.trainer._optimization import CompiledUpdate, HostUpdate

if TYPE_CHECKING:
    from waferloom.trainer import Trainer


class Bridge:
    """C++ holds it, where the garbage collector cannot look. So it must not keep the Python trainer alive."""

    native: _C.Trainer
    adopted: AdoptedModel
    objective: Objective

    def __init__(self, trainer: "Trainer") -> None:
        self._trainer = weakref.ref(trainer)
        self.structures = Structures()
        self.update: CompiledUpdate | HostUpdate | None = None
        self.check = PortingCheck()
        # What the present call of the trainer was given.
        self.train_dataloader: Any = None
        self.val_dataloaders: list[Any] = []
        self.ckpt_paths: Any = None
        self._validations = 0
        self._batch: Any = None
        self._outputs: Outputs = {}

    @property
    def trainer(self) -> "Trainer":
        trainer = self._trainer()
        assert trainer is not None
        return trainer

    def seed(self) -> int:
        """That of a checkpoint, once one is loaded."""
        return self.native.seed if hasattr(self, "native") else 0

    def call(self, hook: str, *args: Any) -> None:
        for callback in self.trainer.all_callbacks:
            getattr(callback, hook)(self.trainer, *args)

    def wants(self, hook: str) -> bool:
        if isinstance(self.update, HostUpdate) and hook in ("on_save_checkpoint", "on_load_checkpoint"):
            return True
        return any(getattr(type(each), hook) is not getattr(Callback, hook) for each in self.trainer.all_callbacks)

    def _call_with_model(self, hook: str, *args: Any) -> None:
        self.call(hook, self.objective.model, *args)

    def _enter(self, hook: str, *args: Any) -> ExitStack:
        with ExitStack() as stack:
            self.call(hook, stack, *args)
            return stack.pop_all()

    # ---- Around the loops ----

    def setup(self, native: _C.Trainer) -> None:
        self.native = native
        self.call("setup")

    def post_setup(self) -> None:
        self.call("post_setup")

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        for logger in self.trainer.loggers:
            logger.log_metrics(dict(metrics), step)

    def flush(self) -> None:
        for logger in self.trainer.loggers:
            logger.flush()

    def on_steps_prepared(self) -> None:
        self.check.raise_findings()

    def on_enter_fit(self) -> ExitStack:
        return self._enter("on_enter_fit", self.train_dataloader, self.val_dataloaders, self.trainer.loop)

    def on_fit_start(self) -> None:
        self.call("on_fit_start", self.train_dataloader, self.val_dataloaders, self.trainer.loop)

    def on_fit_end(self) -> None:
        self.call("on_fit_end", self.trainer.loop)

    def on_train_exception(self, exception: BaseException) -> None:
        self.call("on_train_exception", exception)

    def on_validate_exception(self, exception: BaseException) -> None:
        self.call("on_validate_exception", exception)

    def on_fit_exception(self, exception: BaseException) -> None:
        self.call("on_fit_exception", exception)

    # ---- Checkpoints ----

    def on_before_load_checkpoint(self, path: str | None) -> None:
        self.call("on_before_load_checkpoint", path)
        self.adopted.take_in_changes()

    def preprocess_checkpoint(self, state: State) -> None:
        self.call("preprocess_checkpoint", state)

    def on_load_checkpoint(self, state: State) -> None:
        if isinstance(self.update, HostUpdate):
            self.update.load_from(state)
        self.call("on_load_checkpoint", state)

    def on_save_checkpoint(self, state: State) -> None:
        if isinstance(self.update, HostUpdate):
            self.update.save_to(state)
        self.call("on_save_checkpoint", state)

    def postprocess_checkpoint(self, state: State) -> None:
        self.call("postprocess_checkpoint", state)

    def on_after_save_checkpoint(self, path: str) -> None:
        self.call("on_after_save_checkpoint", path)

    # ---- Training ----

    def on_enter_train(self) -> ExitStack:
        return self._enter("on_enter_train", self.train_dataloader, self.trainer.loop, self.native.stage)

    def on_train_start(self) -> None:
        self.show_update_state()
        self._call_with_model("on_train_start", self.train_dataloader, self.trainer.loop, self.native.stage)

    def on_train_batch_start(self, batch: Tensors) -> None:
        self._call_with_model("on_train_batch_start", self.structures.rebuild(batch), self.native.batch_index)
        self.adopted.take_in_changes()
        self.show_update_state()

    def on_train_batch_end(self, outputs: Tensors, batch: Tensors) -> None:
        self.show_update_state()
        self._call_with_model("on_train_batch_end", outputs, self.structures.rebuild(batch), self.native.batch_index)
        self.adopted.take_in_changes()

    def on_train_end(self) -> None:
        self._call_with_model("on_train_end", self.trainer.loop, self.native.stage)

    def show_update_state(self) -> None:
        if self.update is not None:
            self.update.between_steps(self.native)

    # ---- Validation ----

    def _val_dataloader(self) -> Any:
        return self.val_dataloaders[self._validations % len(self.val_dataloaders)] if self.val_dataloaders else None

    def on_enter_validate_all(self) -> ExitStack:
        self._validations = 0
        return self._enter("on_enter_validate_all", self.val_dataloaders, self.trainer.loop, self.ckpt_paths)

    def on_enter_validate(self) -> ExitStack:
        return self._enter("on_enter_validate", self._val_dataloader(), self.trainer.loop)

    def on_validate_start(self) -> None:
        for module in self.objective.model.modules():
            if isinstance(module, Metric):
                module.reset()
        self._call_with_model("on_validate_start", self._val_dataloader(), self.trainer.loop)

    def on_validate_batch_start(self, batch: Tensors) -> None:
        self._call_with_model("on_validate_batch_start", self.structures.rebuild(batch), self.native.batch_index)
        self.adopted.take_in_changes()

    def on_validate_batch_end(self, outputs: Tensors, batch: Tensors) -> None:
        self._call_with_model("on_validate_batch_end", outputs, self.structures.rebuild(batch), self.native.batch_index)
        self.adopted.take_in_changes()

    def on_validate_end(self) -> None:
        self._validations += 1
        self._call_with_model("on_validate_end", self.trainer.loop)

    def run_validation(self, is_last: bool) -> None:
        self.call("run_validation", self.native.stage, is_last)

    # ---- Inside a step ----

    def _start_step(self, hook: str, batch: Tensors) -> None:
        _steps.present.defer = self.native.after_step
        self._batch = self.structures.rebuild(batch)
        self._call_with_model(hook, self._batch)

    def _end_step(self, hook: str, *args: Any) -> None:
        self._call_with_model(hook, *args)
        self.adopted.take_in_changes()
        _steps.present.defer = None

    def forward(self) -> Outputs:
        def before_call(args: list[Any], kwargs: dict[str, Any]) -> None:
            self._call_with_model("on_before_forward", self._batch, args, kwargs)

        self._outputs = self.check.past_guards(lambda: self.objective(self._batch, before_call))
        self._call_with_model("on_after_forward", self._outputs, self._batch)
        return self._outputs

    def on_train_step_start(self, batch: Tensors) -> None:
        self._start_step("on_train_step_start", batch)

    def on_before_backward(self) -> None:
        self._call_with_model("on_before_backward", self._outputs)

    def on_after_backward(self) -> None:
        self._end_step("on_after_backward", self._outputs)

    def on_before_optimizer_step(self) -> None:
        _steps.present.defer = self.native.after_step
        self._call_with_model("on_before_optimizer_step", self.trainer.optimizer)

    def on_after_optimizer_step(self) -> None:
        self._call_with_model("on_after_optimizer_step", self.trainer.optimizer)

    def on_before_optimizer_zero_grad(self) -> None:
        self._call_with_model("on_before_optimizer_zero_grad", self.trainer.optimizer)

    def on_after_optimizer_zero_grad(self) -> None:
        self._call_with_model("on_after_optimizer_zero_grad", self.trainer.optimizer)

    def on_before_scheduler_step(self, number: int) -> None:
        self._around_compiled_scheduler("on_before_scheduler_step", number)

    def on_after_scheduler_step(self, number: int) -> None:
        self._around_compiled_scheduler("on_after_scheduler_step", number)

    def _around_compiled_scheduler(self, hook: str, number: int) -> None:
        # Those of a config file have no Python side.
        if self.trainer.schedulers:
            self.around_scheduler(hook, self.trainer.schedulers[number])

    def around_scheduler(self, hook: str, scheduler: Any) -> None:
        self._call_with_model(hook, self.trainer.optimizer, scheduler)

    def on_train_step_end(self) -> None:
        self._end_step("on_train_step_end", self._outputs, self._batch)

    def on_validate_step_start(self, batch: Tensors) -> None:
        self._start_step("on_validate_step_start", batch)

    def on_validate_step_end(self) -> None:
        self._end_step("on_validate_step_end", self._outputs, self._batch)
