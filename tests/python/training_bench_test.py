"""The parts of `./dev bench train` that do not depend on time."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools" / "bench")
    return importlib.import_module


def multiply_adds_of(bench, case):
    models = bench("torch_models")
    model, batch = models.build(case.model), models.random_batch(case)
    with bench("training_floor").Census() as census:
        model(*batch).backward()
    return sum(n * p.share * p.batches * p.rows * p.terms * p.columns for p, n in census.products.items())


def test_the_floor_of_a_gpt_has_its_dense_products_and_half_of_attention(bench):
    tokens, layers, width, length, vocabulary = 12 * 64, 4, 128, 64, 256
    forward = tokens * (layers * (12 * width**2 + 2 * length * width / 2) + width * vocabulary)
    assert multiply_adds_of(bench, bench("training_cases").CASES["gpt-0.8M"]) == 3 * forward


def test_the_floor_of_resnet18_has_its_published_multiply_adds(bench):
    # torchvision gives 1.814 billion for the forward pass. The first layer's input needs no gradient.
    stem = 112 * 112 * 64 * 3 * 7 * 7
    case = bench("training_cases").Case({"name": "resnet18"}, batch=1)
    assert multiply_adds_of(bench, case) == pytest.approx(3 * 1.814e9 - stem, rel=1e-3)


def test_contenders_train_the_same_model_for_the_steps_that_are_asked(bench):
    with bench("training_contenders").Field() as field:
        contenders = [
            field.native("CSX", bench("training_cases").CASES["mlp"].params()),
            *(field.python(way, way, "mlp") for way in ("eager", "traced", "trainer")),
        ]
        for contender in contenders:
            assert contender.parameters == 785 * 256 + 257 * 128 + 129 * 10
            assert len(contender.step(3)) == 3
