"""Which parsing strategy a model's states favour, from the code lengths of their probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.metrics import FEWEST_SENTENCES, Counts

# Two fits on equally useless vectors differ by chance, which no interval over sentences covers.
# These are shares of the baseline's code. Its deviation over seeds reaches 1.5% on little data.
LEAST_SAVING = 0.02
ENOUGH_SEEDS = 3  # fewer cannot measure that chance, and must pass these too:
LEAST_LONE_SAVING = 0.05
LEAST_LEAD = 0.01
_BY_LUCK = (
    f"which the luck of training could give; run {ENOUGH_SEEDS} seeds or more, with a random twin "
    "for each"
)


@dataclass(frozen=True)
class Estimate:
    """A figure, and its value on each bootstrap sample. Those of one test split are paired."""

    value: float
    samples: NDArray[np.float64] | None  # None for too few sentences
    seeds: int = 1  # the fewest behind any of its terms

    @classmethod
    def of_bits(cls, seeds: Sequence[Sequence[float]], tokens: Sequence[int]) -> Self:
        """Bits a token, from each seed's bits for each sentence. The samples also spread by the
        standard error over seeds, if there are several."""
        bits = np.array(seeds)
        counts = Counts(np.stack([bits.mean(0) / 100, tokens, tokens], axis=1))
        if not counts.can_be_resampled:
            return cls(counts.f1, None)
        samples = counts.resampled()
        if len(bits) > 1:
            error = np.std(bits.sum(1) / sum(tokens), ddof=1) / len(bits) ** 0.5
            samples += np.random.default_rng(int(bits.sum())).normal(0, error, len(samples))
        return cls(counts.f1, samples, len(bits))

    def __sub__(self, other: Self) -> Self:
        if self.samples is None or other.samples is None:
            return type(self)(self.value - other.value, None)
        return type(self)(
            self.value - other.value, self.samples - other.samples, min(self.seeds, other.seeds)
        )

    @property
    def ci(self) -> tuple[float, float] | None:
        if self.samples is None:
            return None
        low, high = np.percentile(self.samples, [2.5, 97.5])
        return float(low), float(high)

    def exceeds(self, bound: float) -> bool:
        return self.ci is not None and self.ci[0] > bound

    def __str__(self) -> str:
        return f"{self.value:z.3f}" + (" [{:z.3f}, {:z.3f}]".format(*self.ci) if self.ci else "")


class Standing(NamedTuple):
    """One strategy's code length from the model's states, and from its baseline's."""

    length: Estimate
    baseline: Estimate | None

    @property
    def saved(self) -> Estimate | None:
        return self.baseline and self.baseline - self.length

    def behind(self, other: "Standing") -> Estimate:
        """In bits saved; without baselines, in code length."""
        if self.saved and other.saved:
            return other.saved - self.saved
        return self.length - other.length


class Verdict(NamedTuple):
    leader: str
    is_clear: bool
    sentence: str


def judge(standings: Mapping[str, Standing], baseline: str | None) -> Verdict:
    """A strategy is named if it clearly saves bits against its baseline, and more than any other.

    Code length alone would name the strategy that suits the probe, whatever the states hold.
    """
    any_one = next(iter(standings.values()))
    leader, *others = sorted(standings, key=lambda name: standings[name].behind(any_one).value)
    best = standings[leader]
    leads = {name: standings[name].behind(best) for name in others}
    if best.baseline is None or best.saved is None:
        reason = "there is no baseline; add --setup rnd or noise"
    elif best.length.ci is None:
        reason = f"under {FEWEST_SENTENCES} test sentences are too few for an interval"
    elif not best.saved.exceeds(LEAST_SAVING * best.baseline.value):
        reason = (
            f"even {leader} saves only {best.saved} bits a token against {baseline}, which is not "
            f"clearly above {LEAST_SAVING:.0%} of the code"
        )
    elif best.saved.seeds < ENOUGH_SEEDS and not best.saved.exceeds(
        LEAST_LONE_SAVING * best.baseline.value
    ):
        reason = f"{leader} saves {best.saved} bits a token against {baseline}, {_BY_LUCK}"
    elif tied := [name for name, lead in leads.items() if not lead.exceeds(0)]:
        reason = f"{leader} leads, but cannot be told from {' or '.join(tied)}"
    elif slight := [
        name
        for name, lead in leads.items()
        if lead.seeds < ENOUGH_SEEDS and lead.value < LEAST_LEAD * best.baseline.value
    ]:
        reason = f"{leader} has a lead over {' and '.join(slight)}, {_BY_LUCK}"
    else:
        sentence = (
            f"The states favour {leader}: it saves {best.saved.value:.3f} bits a token against "
            f"{baseline}, {leads[others[0]]} more than {others[0]}, which comes next."
        )
        return Verdict(leader, True, sentence)
    return Verdict(leader, False, f"No verdict: {reason}.")
