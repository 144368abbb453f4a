"""`waferloom.main`."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import waferloom
from helpers import line_of, pairs, run_python
from torch import nn
from waferloom.config import GPT2Config, GPT2ModelConfig, OptimizerConfig, register_config, required

LEGACY = """
model: {width: 5}
optimizer: {optimizer_type: SGD, learning_rate: 0.1}
train_input: {count: 3}
eval_input: {count: 1}
runconfig: {max_steps: 3, checkpoint_steps: 3, seed: 1}
"""


def network(width, inputs=3):
    return nn.Sequential(nn.Linear(inputs, width), nn.Linear(width, 2))


def main(text, *flags, model_fn=network, data_fn=pairs, **more):
    Path("params.yaml").write_text(text)
    waferloom.main(model_fn, data_fn, data_fn, argv=["--params", "params.yaml", *flags], **more)


def status_of(*arguments, **more):
    with pytest.raises(SystemExit) as raised:
        main(*arguments, **more)
    return raised.value.code


def test_the_example_validates_compiles_trains_and_evaluates():
    shutil.copytree(
        Path(__file__).parents[2] / "examples" / "fc_mnist", "example", ignore=shutil.ignore_patterns("model_dir")
    )
    output = run_python("run.py", cwd="example")
    stages = ["Compile validated locally", "Compile completed", "Training completed", "Evaluation completed"]
    assert re.search(".*".join(stages), output, re.DOTALL)
    assert float(re.search(r"accuracy = ([\d.]+)", output)[1]) > 0.9


def test_both_devices_give_the_same_losses_from_a_file_in_the_older_layout(capsys):
    def losses_on(device):
        torch.manual_seed(0)
        main(LEGACY, device, "--mode", "train_and_eval", "-o", device, "--max-steps", "2")
        return [float(loss) for loss in re.findall(r"Loss=([\d.]+)", capsys.readouterr().out)]

    losses = losses_on("CSX")
    assert len(losses) == 3
    assert losses == pytest.approx(losses_on("CPU"), abs=2e-5)
    assert "width: 5" in Path("CSX/cerebras_logs/latest/trainer_params.yaml").read_text()


def test_the_models_arguments_are_checked_with_their_lines(capsys):
    assert status_of(LEGACY.replace("width", "widht"), "--validate_only") == 2
    assert re.fullmatch(
        r"error: params.yaml:2: .*widht: unknown key.*did you mean 'width'.*\n", capsys.readouterr().err
    )


def test_the_porting_check_ends_with_status_3(capsys):
    class Twice(nn.Linear):
        def forward(self, inputs):
            output = super().forward(inputs).lgamma()
            return output.digamma()

    assert status_of(LEGACY, "--validate_only", model_fn=lambda width: Twice(3, 2)) == 3
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("unsupported: aten::lgamma") and line_of(Twice, "lgamma") in first
    assert second.startswith("unsupported: aten::digamma") and line_of(Twice, "digamma") in second


def test_a_model_of_your_own_reads_a_built_in_data_processor(capsys):
    class Bigrams(nn.Embedding):
        def forward(self, batch):
            return nn.functional.cross_entropy(super().forward(batch["input_ids"]).mT, batch["labels"])

    Path("text.txt").write_text("abc" * 100)
    loader = "{data_processor: TextDataProcessor, data_dir: text.txt, batch_size: 2, max_sequence_length: 8}"
    text = LEGACY.replace("{count: 3}", loader).replace("{count: 1}", loader)
    main(text, model_fn=lambda width: Bigrams(256, 256), data_fn=None)
    assert "Step=3" in capsys.readouterr().out
    assert (
        status_of(text.replace(", max_sequence_length: 8", ""), model_fn=lambda width: Bigrams(1, 1), data_fn=None) == 2
    )


def test_a_registered_config_reads_the_file_for_a_built_in_model(capsys):
    @dataclass
    class Shrunk(GPT2ModelConfig):
        shrink: int = 1

        def __post_init__(self):
            self.hidden_size //= self.shrink

    @dataclass
    class Doubling(OptimizerConfig):
        doubles: bool = False

        def __post_init__(self):
            self.learning_rate *= 2 if self.doubles else 1

    @register_config("shrunk")
    @dataclass
    class File(GPT2Config):
        model: Shrunk = required
        optimizer: Doubling = required

    text = """
model: {name: shrunk, shrink: 32, num_hidden_layers: 1, vocab_size: 20, max_position_embeddings: 4}
optimizer: {optimizer_type: SGD, learning_rate: 0.1, doubles: true}
train_input: {data_processor: RandomDataProcessor, batch_size: 2}
runconfig: {max_steps: 1, checkpoint_steps: 1, seed: 1}
"""
    main(text, model_fn=None, data_fn=None)
    checkpoint = waferloom.pytorch.load("model_dir/checkpoint_1.mdl")
    assert checkpoint["model"]["model.lm_head.weight"].shape == (20, 24)
    assert checkpoint["optimizer"]["param_groups"][0]["lr"] == 0.2
    assert status_of(text.replace("max_steps: 1", "max_steps: -1"), model_fn=None, data_fn=None) == 2
    assert "params.yaml:5:" in capsys.readouterr().err


def test_a_function_that_takes_params_gets_the_whole_file_with_the_flags():
    seen = []
    main(LEGACY, "--validate_only", "--max_steps", "1", model_fn=lambda params: seen.append(params) or network(2))
    assert (seen[0]["model"], seen[0]["runconfig"]["max_steps"]) == ({"width": 5}, 1)


def test_an_argument_annotated_as_a_number_may_be_quoted_but_not_empty(capsys):
    widths = []

    def typed(width: int):
        widths.append(width)
        return network(width)

    main(LEGACY.replace("width: 5", 'width: "5"'), "--validate_only", model_fn=typed)
    assert widths == [5]
    assert status_of(LEGACY.replace("width: 5", "width: "), "--validate_only", model_fn=typed) == 2
    assert re.search("params.yaml:2: .*width.*expected int, found nothing", capsys.readouterr().err)
