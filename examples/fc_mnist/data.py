"""Digits as a seven-segment display shows them, shifted and noisy, so that the example needs no download.

For the real MNIST, leave the two data functions out of run.py, and give each loader in configs/params.yaml
`data_processor: MNISTDataProcessor`, `data_dir`, `split` and `batch_size`.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, StackDataset

# Top, left, bottom and right of each segment, and the segments of each digit.
SEGMENTS = {
    "a": (4, 8, 7, 20),
    "b": (4, 17, 15, 20),
    "c": (13, 17, 24, 20),
    "d": (21, 8, 24, 20),
    "e": (13, 8, 24, 11),
    "f": (4, 8, 15, 11),
    "g": (13, 8, 16, 20),
}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def digits(samples: int, batch_size: int, seed: int, shuffle: bool = False) -> DataLoader[dict[str, Tensor]]:
    """Its arguments are the keys of a loader."""
    draws = torch.Generator().manual_seed(seed)
    labels = torch.randint(10, (samples,), generator=draws)
    images = 0.5 * torch.randn(samples, 1, 28, 28, generator=draws)
    for image, label, (down, across) in zip(
        images, labels, torch.randint(-3, 4, (samples, 2), generator=draws), strict=True
    ):
        for top, left, bottom, right in map(SEGMENTS.__getitem__, DIGITS[label]):
            image[0, top + down : bottom + down, left + across : right + across] += 1
    return DataLoader(StackDataset(inputs=images, labels=labels), batch_size, shuffle, drop_last=True)  # type: ignore[arg-type]
