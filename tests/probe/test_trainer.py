import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from synprobe import SynprobeError
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.schedules import Plateaus, Stalls
from synprobe.probe.training.trainer import train
from tests.probe.test_linear import CPU


def trained(losses, checkpoint=None):
    """A weight that takes one random step an epoch: where it stood after each, and at the end."""
    weight, generator, seen = torch.nn.Parameter(torch.zeros(1)), np.random.default_rng(0), {}

    def gradients(epoch):
        weight.grad = torch.tensor([generator.normal()]).float()
        yield 1.0
        seen[epoch] = weight.item()

    train(
        torch.nn.ParameterList([weight]),
        torch.optim.Adam([weight], lr=1),
        Stalls(epochs=9, tolerance=0.5, fall=0.5, stalls=2),
        gradients,
        lambda: losses[max(seen)],
        CPU,
        description="training",
        checkpoint=checkpoint,
        generator=generator,
        is_slow=True,
    )
    return seen, weight.item()


def test_it_stops_at_the_last_stall_and_keeps_the_best_epoch():
    seen, final = trained([5, 3, 4, 1, 2, 0])
    assert list(seen) == [0, 1, 2, 3, 4] and final == seen[3]


def test_it_resumes_its_draws_too_and_survives_a_damaged_checkpoint(tmp_path):
    losses, checkpoint = [5, 3, 4, 1, 2], Checkpoint(tmp_path / "checkpoint")
    with pytest.raises(IndexError):
        trained(losses[:3], checkpoint)
    seen, final = trained(losses, checkpoint)
    assert list(seen) == [3, 4] and final == trained(losses)[1]
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-2])
    assert trained(losses, checkpoint) == trained(losses)


def test_divergence_is_an_error():
    with pytest.raises(SynprobeError, match="diverged"):
        trained([1, float("nan")])


@given(st.lists(st.sampled_from([0.5, 0.99995, 1.0, 2.0]), max_size=14))
def test_plateaus_are_torchs(losses):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=2)
    for loss in losses:
        reference.step(loss)
    ours = Plateaus(epochs=99, fall=0.5, plateau=2, patience=5)
    assert ours.factor(losses, 0) == optimiser.param_groups[0]["lr"]
