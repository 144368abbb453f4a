"""`waferloom.config`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Optional

import pytest
import waferloom
from waferloom.config import (
    BaseConfig,
    BaseModelConfig,
    BertModelConfig,
    DataConfig,
    GPT2Config,
    GPT2ModelConfig,
    OptimizerConfig,
    RunConfig,
    SparsityConfig,
    config_field,
    register_config,
    registry,
    required,
)


@dataclass
class Net(BaseModelConfig):
    width: int = required
    """The features of a layer."""
    rate: float = config_field(default=0.1, constraint=lambda rate: 0 <= rate < 1)
    activation: Literal["relu", "gelu"] = "relu"
    inner_width: Optional[int] = None  # noqa: UP045
    """By default four times
    the width."""
    sizes: list[int] = config_field(default=[1, 2])

    def __post_init__(self):
        self.inner_width = self.inner_width or 4 * self.width


@dataclass
class SlowOptimizer(OptimizerConfig):
    patience: int = 3


@dataclass
class Whole(GPT2Config):
    optimizer: SlowOptimizer = required


def test_defaults_conversions_and_post_init():
    config = Net(width=8, rate="1e-2")
    assert (config.rate, config.inner_width, config.sizes) == (0.01, 32, [1, 2])
    assert config.sizes is not Net(width=1).sizes
    assert Net(**config.to_dict()) == config


def test_all_mistakes_come_at_once():
    with pytest.raises(ValueError) as raised:
        Net(widht=8, rate=1.5, activation="tanh", inner_width=True, sizes=[1, "two"])
    assert str(raised.value).splitlines() == [
        "Net.widht: unknown key; did you mean 'width'?",
        "Net.rate: 1.5 breaks its constraint",
        "Net.activation: expected 'relu' or 'gelu', found 'tanh'",
        "Net.inner_width: expected int or None, found True",
        "Net.sizes: expected list[int], found [1, 'two']",
    ]
    with pytest.raises(ValueError, match="Net.width: is required"):
        Net()
    with pytest.raises(ValueError, match="Net.width: expected int"):
        Net(width=8).width = "wide"


def test_docstrings_document_the_fields():
    docs = Net.docs()
    assert (docs["width"], docs["inner_width"]) == ("The features of a layer.", "By default four times\nthe width.")
    assert GPT2ModelConfig.docs()["num_heads"]


@pytest.mark.parametrize(
    ("kind", "keys", "complaint"),
    [
        (GPT2ModelConfig, {"hidden_size": 10, "num_heads": 3}, "heads"),
        (BertModelConfig, {"vocab_size": 9, "max_position_embeddings": 8, "num_hidden_layers": 0}, "num_hidden_layers"),
        (DataConfig, {"data_processor": "RandomDataProcessor", "batch_size": 0}, "batch_size"),
        (DataConfig, {"data_processor": "RandomDataProcesor", "batch_size": 1}, "did you mean"),
        (OptimizerConfig, {"optimizer_type": "SGD", "betas": [0.9, 0.99]}, "betas"),
        (OptimizerConfig, {"optimizer_type": "AdamW", "max_gradient_norm": -1}, "max_gradient_norm"),
        (RunConfig, {"max_steps": -5}, "max_steps"),
        (SparsityConfig, {"sparsity": 1.5}, "sparsity"),
    ],
)
def test_built_in_keys_get_the_checks_of_the_command(kind, keys, complaint):
    with pytest.raises(waferloom.InvalidInputError, match=complaint):
        kind(**keys)


def test_a_subclass_of_a_built_in_config_builds_its_model():
    @dataclass
    class Shrunk(GPT2ModelConfig):
        shrink: int = 64
        num_hidden_layers: int = 1
        vocab_size: int = 30

        def __post_init__(self):
            super().__post_init__()
            self.hidden_size //= self.shrink

    model = waferloom.models.Gpt2Model(Shrunk(num_heads=2))
    assert model.lm_head.weight.shape == (30, 768 // 64)
    with pytest.raises(ValueError, match="heads"):
        Shrunk(shrink=100)


def test_a_replaced_section_takes_one_more_key_and_errors_have_their_line():
    text = "model:\n  num_heads: 4\noptimizer:\n  optimizer_type: SGD\n  patience: {}\n"
    Path("params.yaml").write_text(text.format(5))
    config = Whole.from_yaml("params.yaml")
    assert (config.optimizer.patience, config.model.num_heads, config.runconfig) == (5, 4, None)
    with pytest.raises(ValueError, match="params.yaml:5: optimizer.patience: unknown key"):
        GPT2Config.from_yaml("params.yaml")
    Path("params.yaml").write_text(text.format("soon"))
    with pytest.raises(ValueError, match="params.yaml:5: optimizer.patience: expected int, found 'soon'"):
        Whole.from_yaml("params.yaml")


def test_registering_above_or_below_dataclass():
    @register_config("above")
    @dataclass
    class Above(BaseConfig):
        size: int = 1

    @dataclass
    @registry.register_config("below")
    class Below(BaseConfig):
        size: int = 2

    assert [registry.get_config_class(name)().size for name in ("above", "below")] == [1, 2]
    assert registry.get_config_class("gpt2") is GPT2Config
    with pytest.raises(ValueError, match="registered already"):
        register_config("above")(Below)


def test_replace_and_defaults_without_annotations(capsys):
    assert replace(OptimizerConfig(optimizer_type="AdamW", learning_rate=0.1), learning_rate=0.2).learning_rate == 0.2

    @dataclass
    class Shallow(GPT2ModelConfig):
        num_hidden_layers = 2

    assert replace(Shallow(), num_heads=4).to_dict() == {"num_hidden_layers": 2, "num_heads": 4}
    assert capsys.readouterr().out == ""


def test_a_config_of_your_own_gives_a_built_in_model_the_keys_that_it_has():
    @dataclass
    class Own(BaseModelConfig):
        vocab_size: int = 9
        hidden_size: int = 12
        num_hidden_layers: int = 1
        note: str = "not the model's"

    assert waferloom.models.Gpt2Model(Own()).lm_head.weight.shape == (9, 12)


def test_a_quoted_number_is_a_number():
    config = GPT2Config(model={"hidden_size": "96"}, runconfig={"max_steps": 1e3, "eval_frequency": "7"})
    assert (
        repr((config.model.hidden_size, config.runconfig.max_steps, config.runconfig.eval_frequency)) == "(96, 1000, 7)"
    )


def test_a_learning_rate_may_be_a_schedule():
    schedule = [{"scheduler": "Linear", "initial_learning_rate": 0.1, "end_learning_rate": 0.0, "total_iters": 9}]
    config = GPT2Config(model={}, optimizer={"optimizer_type": "SGD", "learning_rate": schedule})
    assert config.optimizer.learning_rate == schedule
