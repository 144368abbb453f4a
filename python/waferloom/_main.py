"""`waferloom run`, with a model and data of your own."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from waferloom import _C, _arguments, _steps
from waferloom._check import TRACED_STEPS
from waferloom._objective import Loss
from waferloom.config import BaseConfig, ModelConfig, registry
from waferloom.config._base import annotation_of, before_reading
from waferloom.config._sections import PRECISION_KEYS
from waferloom.errors import Error, InvalidInputError, UnsupportedError
from waferloom.pytorch import Backend, distributed
from waferloom.trainer import Trainer
from waferloom.trainer.callbacks import TrainingLoop

type DataFunction = Callable[..., Iterable[Any]]

_WHOLE_SEQUENCE = (["--validate_only"], ["--compile_only"], ["--mode", "train"], ["--mode", "eval"])


def main(
    model_fn: Callable[..., nn.Module] | None = None,
    train_data_fn: DataFunction | None = None,
    eval_data_fn: DataFunction | None = None,
    *,
    config_class: type[BaseConfig] | None = None,
    loss: Loss | None = None,
    argv: Sequence[str] | None = None,
) -> None:
    """Does what the command line says, and exits with the command's status unless that is 0.

    Each function gets the keys of its section as arguments; or, if its only parameter is `config` or `params`, that
    section or the whole file. Without a function, the section names something built in; `eval_data_fn` is by
    default `train_data_fn`. Without any flags it validates, compiles, trains and evaluates, with
    `configs/params.yaml` beside the script.
    """
    script = Path(sys.argv[0])
    flags = list(sys.argv[1:] if argv is None else argv)
    params = script.parent / "configs" / "params.yaml"
    default = ["--params", str(params)] if params.is_file() else []
    for each in [flags] if flags else _WHOLE_SEQUENCE:
        if not flags and distributed.is_master_ordinal():
            print(f"==> {script.name} {' '.join(each)}", flush=True)
        command = _Command(model_fn, train_data_fn, eval_data_fn, config_class, loss)
        if status := command.run(script.name, default + each):
            raise SystemExit(status)


class _Command:
    """python/binding/command.cpp calls it, in the order of its methods."""

    def __init__(
        self,
        model_fn: Callable[..., nn.Module] | None,
        train_data_fn: DataFunction | None,
        eval_data_fn: DataFunction | None,
        config_class: type[BaseConfig] | None,
        loss: Loss | None,
    ) -> None:
        self._model_fn = model_fn
        eval_data_fn = eval_data_fn or train_data_fn
        self._data_fns = {
            "train_dataloader": train_data_fn,
            "val_dataloader": eval_data_fn,
            "val_dataloaders": eval_data_fn,
        }
        self._config_class = config_class
        self._loss = loss
        self._params: Any = None
        self._flags: dict[str, Any] = {}
        self._file_config: BaseConfig | None = None
        self._models: list[Callable[[], nn.Module]] = []
        self._loaders: list[Callable[[], _C.DataLoader]] = []
        self._trainer = Trainer.__new__(Trainer)
        self._stack = contextlib.ExitStack()

    def run(self, program: str, flags: list[str]) -> int:
        try:
            if self._model_fn is None and self._loss is not None:
                raise InvalidInputError("a built-in model has its own loss, so `loss=` needs a model_fn")
            self._trainer._connect(Backend("CPU"), [], [])
            with self._stack:
                return _C.run_command(self, program, flags)
        except Error as error:
            label = "unsupported" if isinstance(error, UnsupportedError) else "error"
            lines = getattr(error, "findings", None) or str(error).splitlines()
            print(*(f"{label}: {line}" for line in lines), sep="\n", file=sys.stderr)
            return error.status
        except KeyboardInterrupt as stop:
            print(stop, file=sys.stderr)
            return 130
        finally:
            _steps.present.defer = None

    def adapt_file(self, file: _C.Value, flags: list[tuple[str, _C.Value]]) -> _C.Value:
        """Reads a file in the older layout with the class for all of it, and leaves C++ the keys that it knows."""
        self._params = file.plain()
        self._flags = {key: value.plain() for key, value in flags}
        model = file.find("model")
        name = dict(flags).get("model") or (model and model.find("name"))
        self._config_class = kind = self._config_class_for(name)
        if model is None or kind is None or issubclass(kind, ModelConfig):
            return file
        with before_reading():
            config = kind.from_value(file)
        self._params = config.to_dict()
        self._file_config = config
        sections = {key: getattr(config, key) for key in self._params if key in _LEGACY_SECTIONS}
        return file.mapping_of(
            [
                (key, _overlaid(file.find(key) or file, self._keys_for_reader(key, section)))
                for key, section in sections.items()
                if section is not None
            ]
        )

    def _config_class_for(self, name: _C.Value | None) -> type[BaseConfig] | None:
        return self._config_class or (registry.find_registered(name.plain()) if name else None)

    def _keys_for_reader(self, key: str, section: Any) -> Any:
        if isinstance(section, list):
            return [self._keys_for_reader(key, item) for item in section]
        if not isinstance(section, BaseConfig):
            return section
        reader = next((loader for loader, section_key in _INPUT_SECTIONS.items() if section_key == key), "")
        return section.to_dict() if self._data_fns.get(reader) else section.built_in_keys()

    def adapt_phase(self, root: _C.Value) -> _C.Value:
        # A function that gets the whole file gets it with the flags.
        if "trainer" in self._params:
            self._params = root.plain()
        else:
            self._params = self._params | {"runconfig": (self._params.get("runconfig") or {}) | self._flags}
        trainer = root.find("trainer")
        init = trainer and trainer.find("init")
        if trainer is None or init is None:
            return root
        model = init.find("model") or init.mapping_of([])
        root = root.with_entry(["trainer", "init", "model"], self._adapt_model(model))
        for command in ("fit", "validate", "validate_all"):
            for key, function in self._data_fns.items():
                section = trainer.find(command)
                if function is not None and (loaders := section and section.find(key)):
                    adapted = [self._adapt_loader(function, each, key, init.find("loop")) for each in loaders.items()]
                    root = root.with_entry(
                        ["trainer", command, key], loaders.list_of(adapted) if loaders.is_list() else adapted[0]
                    )
        return root

    def _adapt_model(self, section: _C.Value) -> _C.Value:
        config = getattr(self._file_config, "model", None) or self._read_model_config(section)
        if self._model_fn is not None:
            self._models.append(self._bound(self._model_fn, section, config, "name"))
            return section.replaced_by({"name": "python", "number": len(self._models) - 1})
        if config is not None and config.built_in_name is not None:
            return _overlaid(section, config.keys_for(config.built_in_name))
        return section

    def _read_model_config(self, section: _C.Value) -> ModelConfig | None:
        kind: Any = self._config_class_for(section.find("name"))
        if kind is not None and not issubclass(kind, ModelConfig):
            kind = annotation_of(kind, "model")
        with before_reading():
            return None if kind is None else kind.from_value(section)

    def _adapt_loader(self, function: DataFunction, section: _C.Value, key: str, loop: _C.Value | None) -> _C.Value:
        config = getattr(self._file_config, _INPUT_SECTIONS[key], None)
        make, trainer = self._bound(function, section, config, "data_processor"), self._trainer

        def build() -> _C.DataLoader:
            trainer.loop = TrainingLoop(**{key: value.plain() for key, value in (loop.entries() if loop else [])})
            return trainer._for_training(make()) if key == "train_dataloader" else trainer._for_validation(make())

        self._loaders.append(build)
        return section.replaced_by({"data_processor": "python", "batch_size": 1, "number": len(self._loaders) - 1})

    def _bound(self, function: Callable[..., Any], section: _C.Value, config: BaseConfig | None, tag: str) -> Any:
        """The function with its arguments. `tag` is a key that it need not take."""
        parameters = inspect.signature(function).parameters
        keys = {key: value.plain() for key, value in section.entries()} | (config.to_dict() if config else {})
        keys = {
            key: value
            for key, value in keys.items()
            if key in parameters or key not in (tag, "micro_batch_size", *PRECISION_KEYS)
        }
        first = next(iter(parameters), None)
        if first == "params" and first not in keys:
            return functools.partial(function, self._params)
        if first == "config" and first not in keys:
            return functools.partial(function, config or keys)
        _arguments.require_arguments(parameters, keys, section)
        return functools.partial(function, **keys | _arguments.read_numbers(parameters, keys, section))

    def plan_run(self, is_csx: bool, validate_only: bool, compile_only: bool) -> tuple[object, int]:
        if self._model_fn is None:
            return None, 1
        backend = Backend(
            "CSX" if is_csx else "CPU", validate_only=validate_only or None, compile_only=compile_only or None
        )
        self._trainer.backend = backend
        return self._trainer._bridge, TRACED_STEPS if validate_only else 1

    def build_loader(self, number: int) -> _C.DataLoader:
        return self._loaders[number]()

    def build_model(self, number: int, device: torch.device, seed: int) -> _C.Model:
        trainer = self._trainer
        trainer.backend.make_current()
        native = trainer._adopt(self._models[number], self._loss, device)
        if trainer.backend.validate_only:
            self._stack.enter_context(trainer._bridge.check.watching())
        return native


_INPUT_SECTIONS = {"train_dataloader": "train_input", "val_dataloader": "eval_input", "val_dataloaders": "eval_input"}
_LEGACY_SECTIONS = ("train_input", "eval_input", "model", "optimizer", "runconfig", "sparsity")


def _overlaid(section: _C.Value, keys: Any) -> _C.Value:
    """A value that stays as the file has it keeps its line."""
    if not isinstance(keys, dict) or not isinstance(section.plain(), dict):
        return section if section.plain() == keys else section.replaced_by(keys)
    typed = dict(section.entries())
    return section.mapping_of(
        [
            (key, _overlaid(typed[key], value) if key in typed else section.replaced_by(value))
            for key, value in keys.items()
        ]
    )
