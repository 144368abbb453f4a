import waferloom.pytorch as cstorch
from torch import Tensor, nn


class FcMnist(nn.Module):
    """An ordinary module. Its arguments are the keys under `model:`."""

    def __init__(self, hidden_sizes: list[int], dropout: float = 0.0) -> None:
        super().__init__()
        widths = [28 * 28, *hidden_sizes]
        self.layers = nn.Sequential(nn.Flatten())
        for inputs, outputs in zip(widths, hidden_sizes, strict=False):
            self.layers.extend(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)))
        self.layers.append(nn.Linear(widths[-1], 10))
        self.accuracy = cstorch.metrics.AccuracyMetric("accuracy")

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        logits, labels = self.layers(batch["inputs"]), batch["labels"].long()
        if not self.training:
            self.accuracy(labels, logits.argmax(dim=1))
        return nn.functional.cross_entropy(logits, labels)
