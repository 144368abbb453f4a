import gc

import pytest
import torch
import waferloom.pytorch as cstorch


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """Each test has a folder, a seed and a backend of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cstorch.backends, "_values", {})
    torch.manual_seed(0)
    cstorch.backend("CSX")
    cstorch.amp.set_half_dtype("float16")
    yield
    gc.collect(0)
