"""The floor of a training step: its matrix products alone, as PyTorch's BLAS runs them."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


@dataclass(frozen=True)
class Product:
    rows: int
    terms: int
    columns: int
    #: Of the left and the right matrix.
    transposed: tuple[bool, bool] = (False, False)
    batches: int = 1
    #: A causal mask leaves half of attention's products.
    share: float = 1.0

    def backward(self) -> tuple["Product", "Product"]:
        """The gradients of the left and of the right matrix."""
        return (
            Product(self.rows, self.columns, self.terms, (False, not self.transposed[1]), self.batches, self.share),
            Product(self.terms, self.rows, self.columns, (True, False), self.batches, self.share),
        )

    def operands(self) -> tuple[Tensor, Tensor, Tensor]:
        def matrix(rows: int, columns: int, *, is_transposed: bool = False) -> Tensor:
            if is_transposed:
                return matrix(columns, rows).mT
            return torch.randn(self.batches, rows, columns).squeeze(0)

        return (
            matrix(self.rows, self.terms, is_transposed=self.transposed[0]),
            matrix(self.terms, self.columns, is_transposed=self.transposed[1]),
            matrix(self.rows, self.columns),
        )


class Census(TorchDispatchMode):
    """Counts the products of the ops that run under it. A convolution is the product of its windows and its weights."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.products: Counter[Product] = Counter()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        if name in {"mm", "addmm"}:
            left, right = args[-2:]
            transposed = (left.stride(1) != 1, right.stride(1) != 1)
            self.products[Product(len(left), len(right), right.shape[1], transposed)] += 1
        elif name == "convolution":
            self.products[self._convolution(result, args[1])] += 1
        elif name == "convolution_backward":
            gradients = self._convolution(args[0], args[2]).backward()
            self.products.update(product for product, is_wanted in zip(gradients, args[-1], strict=False) if is_wanted)
        elif name == "_scaled_dot_product_flash_attention_for_cpu":
            *heads, length, channels = args[0].shape
            for product in (
                Product(length, channels, length, (False, True), math.prod(heads), share=0.5),
                Product(length, length, channels, (False, False), math.prod(heads), share=0.5),
            ):
                self.products.update([product, *product.backward()])
        return result

    @staticmethod
    def _convolution(response: Tensor, weight: Tensor) -> Product:
        return Product(response.numel() // len(weight), weight[0].numel(), len(weight), (False, True))


def floor_of(step: Callable[[], object]) -> Callable[[], float]:
    """Gives a function that runs the products of `step` into results that exist, and returns their seconds."""
    with Census() as census:
        step()
    runs = [(product.share, count, product.operands()) for product, count in census.products.items()]

    def seconds() -> float:
        total = 0.0
        for share, count, (left, right, result) in runs:
            multiply = torch.mm if left.dim() == 2 else torch.bmm
            start = time.perf_counter()
            for _ in range(count):
                multiply(left, right, out=result)
            total += share * (time.perf_counter() - start)
        return total

    return seconds
