from waferloom.pytorch.utils import data, tensorboard

__all__ = ["data", "tensorboard"]
