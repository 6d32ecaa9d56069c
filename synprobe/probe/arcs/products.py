"""The two large products of a map's training, in the precision of the vectors."""

from torch import Tensor

from synprobe.hardware import padded_rows


def mapped(weights: Tensor, rows: Tensor) -> Tensor:
    """[words, rank]."""
    return (padded_rows([rows]) @ weights.to(rows.dtype).T)[: len(rows)].float()


def map_gradient(of_images: Tensor, rows: Tensor) -> Tensor:
    """[rank, width], from the gradient for `mapped`."""
    return (padded_rows([of_images.to(rows.dtype)]).T @ padded_rows([rows])).float()
