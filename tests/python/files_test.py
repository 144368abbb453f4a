"""What the package reads: a checkpoint runs no code, and a config is the same however an editor has saved it."""

import codecs
import pickle
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import waferloom
import waferloom.pytorch as cstorch
from helpers import assert_close, mlp, pairs, run_python
from waferloom.config import BaseConfig, required

NOTE = "title: caf\u00e9 \u4e16\u754c\nlines: |\n  one\n  two\n"


@dataclass
class Note(BaseConfig):
    title: str = required
    lines: str = required


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


def test_load_reads_the_tensors_of_torch_save():
    state = {"model": {"weight": torch.randn(2, 3)}, "global_step": 4}
    torch.save(state, "state.pt")
    assert_close(cstorch.load("state.pt"), state, 0)


def test_a_checkpoint_loads_while_h5py_has_it_open():
    state = {"weight": torch.randn(2, 3)}
    cstorch.save(state, "a.mdl")
    with h5py.File("a.mdl"):
        assert_close(cstorch.load("a.mdl"), state, 0)


def test_a_checkpoint_loads_while_another_thread_is_in_hdf5():
    state = {"weight": torch.randn(2, 3)}
    cstorch.save(state, "a.mdl")
    done = threading.Event()

    def read(dataset, into):
        while not done.wait(0.005):
            dataset.read_direct(into)

    with h5py.File("other.h5", "w") as file:
        values = np.random.default_rng(0).integers(0, 99, 2_000_000)
        reader = threading.Thread(target=read, args=(file.create_dataset("a", data=values, compression="gzip"), values))
        reader.start()
        try:
            for _ in range(10):
                time.sleep(0.01)
                assert_close(cstorch.load("a.mdl"), state, 0)
        finally:
            done.set()
            reader.join()


def test_the_log_reaches_an_output_that_cannot_spell_it(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    program = """
import torch, waferloom
model = torch.nn.Linear(2, 1)
model.forward = lambda x: torch.nn.Linear.forward(model, x).sum()
optimizer = torch.optim.SGD(model.parameters())
checkpoint = waferloom.trainer.callbacks.Checkpoint(steps=1)
waferloom.Trainer("CPU", model_dir="caf\\xe9", model=model, optimizer=optimizer, checkpoint=checkpoint).fit([torch.ones(3, 2)])
"""
    assert r"caf\xe9/checkpoint_1.mdl" in run_python("-c", program)


@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_checkpoint_runs_no_code(is_zipped, monkeypatch):
    # This turns PyTorch's own default off.
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"model": MakesAFolder()}, "state.pt", _use_new_zipfile_serialization=is_zipped)
    with pytest.raises(pickle.UnpicklingError if is_zipped else waferloom.UnsupportedError):
        cstorch.load("state.pt")
    with pytest.raises(waferloom.UnsupportedError, match="would mean unpickling it"):
        waferloom.Trainer("CPU", model=mlp(), seed=1).validate(pairs(1), ckpt_path="state.pt")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_config_is_the_same_from_any_editor(mark, encoding, line_end):
    Path("note.yaml").write_bytes(mark + NOTE.replace("\n", line_end).encode(encoding))
    assert Note.from_yaml("note.yaml") == Note("caf\u00e9 \u4e16\u754c", "one\ntwo\n")


def test_a_config_is_the_same_in_an_ascii_locale(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    Path("note.yaml").write_text(NOTE, encoding="utf-8")
    program = """
from waferloom.config import BaseConfig

class Note(BaseConfig):
    title: str
    lines: str

print(ascii(Note.from_yaml("note.yaml").title))
"""
    assert ascii("caf\u00e9 \u4e16\u754c") in run_python("-c", program)
