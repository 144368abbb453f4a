"""Config classes by name. `main` reads a file with the class that its `model.name` or `--model` names."""

from collections.abc import Callable

from waferloom.config._base import BaseConfig
from waferloom.config._sections import BertConfig, GPT2Config
from waferloom.errors import InvalidInputError

_BUILT_IN: dict[str, type[BaseConfig]] = {"gpt2": GPT2Config, "bert": BertConfig}
_registered: dict[str, type[BaseConfig]] = {}


def register_config[Config: type[BaseConfig]](name: str) -> Callable[[Config], Config]:
    """A decorator, above or below `@dataclass`, for the class of a whole file or of its `model:`."""
    if not isinstance(name, str):
        raise InvalidInputError('register_config needs a name, as in @register_config("my_model")')

    def register(kind: Config) -> Config:
        if not (isinstance(kind, type) and issubclass(kind, BaseConfig)):
            raise InvalidInputError(f"only a subclass of BaseConfig can be registered, and {kind!r} is none")
        # A notebook defines the same class again and again.
        if (earlier := _registered.get(name)) and _full_name(earlier) != _full_name(kind):
            raise InvalidInputError(f"'{name}' is registered already, for {_full_name(earlier)}")
        _registered[name] = kind
        return kind

    return register


def find_registered(name: str) -> type[BaseConfig] | None:
    return _registered.get(name)


def get_config_class(name: str) -> type[BaseConfig]:
    known = _BUILT_IN | _registered
    if name not in known:
        raise InvalidInputError(f"no config is registered as '{name}'; there are {', '.join(known)}")
    return known[name]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
