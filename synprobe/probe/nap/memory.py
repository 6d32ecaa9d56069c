"""About how many bytes NAP holds at a time. The factors count copies, rounded up from peaks
that `python -m benchmarks memory` measures."""

from synprobe.probe.nap.layout import rounded
from synprobe.probe.nap.settings import NapRecipe, NapSize

# Of one pass through the network, and of one search, on a CPU. They are constants so that no
# result depends on the memory at hand.
PASS_BYTES = 96_000_000
SEARCH_BYTES = 48_000_000
DEVICE_FACTOR = 16  # a device needs larger batches, to hide the cost of launching each kernel
# What stands for a vocabulary that is not yet known
_USUAL_ACTIONS, _USUAL_ROUNDS = 64, 30


def pass_bytes(lstm: int, *, actions: int, tokens: int, token_logits: int) -> int:
    """What one sentence adds to a pass with gradients."""
    return actions * (128 * lstm + 16 * tokens) + 12 * tokens * token_logits


def training_bytes(recipe: NapRecipe, *, tokens: int, types: int, width: int) -> int:
    """For a treebank whose longest sentence has `tokens`, and which has this many token `types`."""
    size = recipe.size
    weights = 2 * size.attention * width + size.mlp[1] * types + 20 * size.lstm**2
    logits = min(types, 2 * types // recipe.token_classes)
    longest = pass_bytes(size.lstm, actions=3 * tokens, tokens=tokens, token_logits=logits)
    return 8 * 4 * weights + 2 * max(PASS_BYTES, longest)  # two passes run side by side


def search_bytes(
    size: NapSize,
    *,
    beam: int,
    pool: int,
    tokens: int,
    actions: int = _USUAL_ACTIONS,
    rounds: int = _USUAL_ROUNDS,
) -> int:
    """What each sentence adds to a search whose longest has `tokens`."""
    state, readout, positions = 8 * size.lstm, 4 * size.mlp[0], rounded(tokens + 1)
    hypothesis = 4 * state + 3 * readout + 16 * positions + 24 * actions + 24 * rounds
    member = 6 * state + 24 * rounds * (tokens + 1)  # of the pool, with the paths that it keeps
    return rounded(max(beam, pool)) * hypothesis + pool * member + 6 * readout * positions
