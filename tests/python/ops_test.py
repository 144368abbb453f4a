"""PyTorch's OpInfo database. op_sweep.py has the method."""

import op_sweep
import pytest
import torch

#: Entries of each family that a model is likely to need.
FAMILIES = [
    *("nn.functional.conv2d", "nn.functional.conv_transpose1d", "nn.functional.conv3d"),
    *("nn.functional.max_pool2d", "nn.functional.avg_pool2d", "nn.functional.adaptive_avg_pool2d"),
    *("nn.functional.batch_norm", "nn.functional.group_norm"),
    *("index_put", "index_select", "index_add", "gather", "scatter", "scatter_reduce.amax"),
    *("sort", "topk", "cumsum"),
    *("nn.functional.pad.constant", "nn.functional.pad.reflect", "nn.functional.pad.circular"),
    *("nn.functional.interpolate.bilinear", "nn.functional.interpolate.nearest"),
    *("nn.functional.cross_entropy", "nn.functional.mse_loss", "nn.functional.binary_cross_entropy_with_logits"),
    *("nn.functional.leaky_relu", "nn.functional.softplus", "nn.functional.elu"),
]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_slice_of_the_database(name):
    op_sweep.prepare()
    assert op_sweep.verdict_on(name, torch.float32, most_samples=5) == "pass"


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
@pytest.mark.parametrize("name", ["cat", "cummax", "gather", "index_put", "scatter", "sort", "amax"])
def test_a_slice_in_other_types(name, dtype):
    op_sweep.prepare()
    assert op_sweep.verdict_on(name, dtype, most_samples=3) == "pass"


def test_the_sweep_notices_a_wrong_value_and_a_refusal(monkeypatch):
    op_sweep.prepare()
    assert op_sweep.verdict_on("linalg.qr", torch.float32) == "refused: aten::linalg_qr"
    monkeypatch.setattr(op_sweep.ENTRIES["sin"], "op", lambda x: x.sin() if x.is_cpu else x.sin() * 1.001)
    assert op_sweep.verdict_on("sin", torch.float32).startswith("wrong")


@pytest.mark.long
def test_all_of_the_database():
    verdicts = op_sweep.sweep(list(op_sweep.ENTRIES))
    assert op_sweep.faults_in(verdicts) == []
    passed = {name for name, row in verdicts.items() if row["float32"] == "pass"}
    assert len(passed) >= 300
    assert passed >= set(FAMILIES)
    assert op_sweep.PAGE.read_text() == op_sweep.page_of(verdicts)
