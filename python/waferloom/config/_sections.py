"""The sections of a file in Model Zoo's older layout, which is the one that its config classes describe."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from waferloom import _C, _schemas
from waferloom.config._base import BaseConfig, config_field, required

#: A whole number stays whole, since `eval_frequency` 1 and 1.0 differ.
_PLAIN_TYPES: dict[str, Any] = {"integer": int, "number": int | float, "boolean": bool}
#: In the older layout they stand with the model, and say how it is trained.
PRECISION_KEYS = ("mixed_precision", "fp16_type", "use_bfloat16")


class _Section(BaseConfig):
    #: As `_C.check` knows it.
    kind: ClassVar[str]

    def check_built_in_keys(self) -> None:
        self._check_in_cpp(self.built_in_keys())

    def _check_in_cpp(self, keys: Mapping[str, Any], without: str | None = None) -> None:
        checked = {key: value for key, value in keys.items() if key != without}
        _C.check(self.kind, _C.Value(checked, type(self).__name__))

    if TYPE_CHECKING:
        # The built-in fields are made when the package is imported.
        def __init__(self, **keys: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...


def _type_of(schema: Mapping[str, Any]) -> str:
    """Of a number's two, the first: the second lets it be quoted."""
    kind = schema.get("anyOf", [schema])[0].get("type")
    return str(kind[0] if isinstance(kind, list) else kind)


def _with_fields[Kind: type](keys: Mapping[str, Mapping[str, Any]]) -> Callable[[Kind], Kind]:
    """Makes a class a dataclass with a field for each key, from that key's JSON Schema."""

    def add_fields(kind: Kind) -> Kind:
        for key, schema in keys.items():
            has_synonym = "x-same-as" in schema or any(other.get("x-same-as") == key for other in keys.values())
            usual = None if "x-same-as" in schema else schema.get("default")
            default = required if schema.get("x-default") == "required" and not has_synonym else usual
            plain = _PLAIN_TYPES.get(_type_of(schema))
            kind.__annotations__[key] = plain | None if plain else Any
            setattr(
                kind,
                key,
                config_field(default, metadata={"doc": schema.get("description", ""), "built_in_default": usual}),
            )
        dataclass(kind, kw_only=True)
        return kind

    return add_fields


def _keys_of_all(kind: str, more: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
    """Those of every choice. Defaults depend on the choice and are left to C++, as are types that do."""
    keys: dict[str, dict[str, Any]] = {}
    for name in _schemas.names_of(kind):
        for key, schema in _schemas.keys_of(kind, name).items():
            plain = _type_of(schema)
            known = keys.setdefault(key, {"description": schema.get("description", ""), "type": plain})
            if known["type"] != plain:
                known["type"] = None
    return keys | {key: keys.get(key, {}) | {"type": None} for key in more}


def _run_keys() -> dict[str, dict[str, Any]]:
    init = _schemas.schemas()["init"]["properties"]
    sections = (init[name]["anyOf"][0]["properties"] for name in ("backend", "checkpoint", "logging", "loop"))
    known = functools.reduce(dict.__or__, sections, init)
    return {
        key: {"description": known.get(key, {}).get("description", ""), "type": _type_of(known.get(key, {}))}
        for key in _schemas.schemas()["legacy_run_keys"]
    }


@_with_fields({"name": {"description": "Of the model"}, **{key: {} for key in PRECISION_KEYS}})
class ModelConfig(_Section):
    """`model:`. Subclass it for a model of your own."""

    kind = "model"
    #: The built-in model whose keys a subclass has, if any.
    built_in_name: ClassVar[str | None] = None

    def keys_for(self, model: str) -> dict[str, Any]:
        """Those of its keys that a built-in model has, or that it has from one, and the name of that model."""
        known = _schemas.keys_of("models", model) | self.built_in_defaults()
        keys = {key: value for key, value in self.to_dict().items() if key in known and key not in PRECISION_KEYS}
        return keys | {"name": model}

    def check_built_in_keys(self) -> None:
        if self.built_in_name is not None:
            self._check_in_cpp(self.keys_for(self.built_in_name))


@_with_fields(
    _keys_of_all("data", ["micro_batch_size"])
    | {"data_processor": {"description": "What reads the data", "x-default": "required"}}
)
class DataConfig(_Section):
    """`train_input:` or `eval_input:`. A subclass may name a `data_processor` of its own."""

    kind = "data"

    def check_built_in_keys(self) -> None:
        if type(self) is DataConfig or self.data_processor in _schemas.names_of("data"):
            self._check_in_cpp(self.built_in_keys(), without="micro_batch_size")


@_with_fields(
    _keys_of_all("optimizers", _schemas.schemas()["legacy_optimizer_keys"])
    | {"optimizer_type": {"description": "Such as AdamW", "x-default": "required"}}
)
class OptimizerConfig(_Section):
    """`optimizer:`, with the schedule as its `learning_rate`."""

    kind = "optimizer"


@_with_fields(_run_keys())
class RunConfig(_Section):
    """`runconfig:`."""

    kind = "runconfig"


@_with_fields(_schemas.schemas()["sparsity"]["properties"] | {"add_summaries": {}})
class SparsityConfig(_Section):
    """`sparsity:`, for one algorithm."""

    kind = "sparsity"

    def check_built_in_keys(self) -> None:
        self._check_in_cpp(self.built_in_keys(), without="add_summaries")


@functools.cache
def model_config_for(name: str) -> type[ModelConfig]:
    """The class for the keys of any built-in model, such as "llama"."""
    if name not in _schemas.names_of("models"):
        _C.check("model", _C.Value({"name": name}, "model_config_for"))
    title = "".join(word.title() for word in name.replace("-", "_").split("_"))
    kind = type(f"{title}ModelConfig", (ModelConfig,), {"built_in_name": name, "__module__": __name__})
    return _with_fields(_schemas.keys_of("models", name))(kind)


@_with_fields(_schemas.keys_of("models", "gpt2"))
class GPT2ModelConfig(ModelConfig):
    built_in_name = "gpt2"


@_with_fields(_schemas.keys_of("models", "bert"))
class BertModelConfig(ModelConfig):
    built_in_name = "bert"


@dataclass(kw_only=True)
class _FileConfig(BaseConfig):
    train_input: DataConfig | None = None
    """The data to train on."""
    eval_input: DataConfig | None = None
    """The data to validate on."""
    optimizer: OptimizerConfig | None = None
    """The optimizer, its schedule and the clipping."""
    sparsity: SparsityConfig | list[SparsityConfig] | None = None
    """Masks on the weights."""
    runconfig: RunConfig | None = None
    """How long to run, and where."""


@dataclass(kw_only=True)
class GPT2Config(_FileConfig):
    """A whole file for `gpt2`."""

    model: GPT2ModelConfig = required
    """The model's keys."""


@dataclass(kw_only=True)
class BertConfig(_FileConfig):
    """A whole file for `bert`."""

    model: BertModelConfig = required
    """The model's keys."""
