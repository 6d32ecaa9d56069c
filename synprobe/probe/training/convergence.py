"""The settings of the logistic fit."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Convergence:
    """L2-regularised logistic regression on standardised features, run to convergence."""

    strengths: tuple[float, ...] = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
    tolerance: float = 1e-4  # nats a word that one more step is expected to gain
    max_steps: int = 500

    def for_coding(self) -> "Convergence":
        """The online code also fits a few dozen words, which need stronger penalties."""
        return replace(self, strengths=(3.0, 1.0, 0.3, *self.strengths))
