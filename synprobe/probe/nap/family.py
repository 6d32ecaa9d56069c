"""The NAP family."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

from synprobe.errors import SynprobeError
from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.measures import Measure
from synprobe.probe.nap.settings import NAP_RECIPES, NapRecipe, NapSettings, usual_pool
from synprobe.probe.settings import Own, Request
from synprobe.store.files import identity_of
from synprobe.syntax.transitions import HEAD_CORNER, STRATEGIES, Strategy, get_strategy, node_shapes
from synprobe.syntax.trees import Sentence, TreeKind

if TYPE_CHECKING:
    from synprobe.probe.features import Data, Text
    from synprobe.probe.training.resources import Resources


@dataclass(frozen=True)
class OverTokens(Measure):
    converted: bool = False

    @property
    def name(self) -> str:
        return f"token-level {super().name}" + " on converted trees" * self.converted


class Nap(Family[NapSettings]):
    name = "nap"
    settings_type = NapSettings
    version = 3
    tree_kind = "constituents"
    unit = "token"
    options = ("strategies", "beams", "scores", "shift_pool", "search", "epochs", "batch_sentences")
    selected_by = "strategies"
    recipes = ("standard", "paper")
    setups = ("frz", "rnd", "noise")
    is_slow = True

    def settings(self, request: Request) -> Iterator[NapSettings]:
        if request.spec.convention == "collins":
            raise SynprobeError("--convention collins needs word tags, and NAP's leaves are tokens")
        recipe = NAP_RECIPES[request.spec.recipe]
        training, altered = request.training(recipe.training)
        beams, scores = sorted({*request.option("beams")}), request.option("scores")
        pool = request.option("shift_pool")
        has_phrases = "constituents" in request.kinds
        usual = [*STRATEGIES] if has_phrases else [*STRATEGIES, HEAD_CORNER.name]
        chosen = request.option("strategies") or usual
        # Only converted trees have heads, and strategies compare only on the same trees.
        converted = not has_phrases or HEAD_CORNER in map(get_strategy, chosen)
        if converted and "dependencies" not in request.kinds:
            raise SynprobeError(
                f"head-corner needs heads, and so dependencies; {request.treebank} holds only "
                "constituents"
            )
        recipe = replace(recipe, training=training, converted=converted)
        for choice in chosen:
            strategy = get_strategy(choice)
            own = None if isinstance(choice, str) else _own(strategy, request.sentences(), recipe)
            for beam, score in product(beams, scores):
                yield NapSettings(
                    strategy=strategy.name,
                    fit=recipe,
                    beam=beam,
                    score=score,
                    shift_pool=pool or usual_pool(beam),
                    own=own,
                    altered=altered,
                )

    def fit(
        self, settings: Sequence[NapSettings], train: Data, dev: Data, resources: Resources
    ) -> list[TrainedProbe[NapSettings]]:
        from synprobe.probe.nap.trained import fit_nap

        return [fit_nap(one, train, dev, resources) for one in settings]

    def working_bytes(self, settings: NapSettings, texts: Mapping[str, Text], width: int) -> int:
        from synprobe.probe.nap.memory import SEARCH_BYTES, search_bytes, training_bytes

        tokens = max(int(text.alignment.token_counts.max()) for text in texts.values())
        recipe, types = settings.fit, len(texts["train"].tokens.pieces)
        search = search_bytes(
            recipe.size, beam=settings.beam or 1, pool=settings.shift_pool or 1, tokens=tokens
        )
        training = training_bytes(recipe, tokens=tokens, types=types, width=width)
        return max(training, training // 2 + max(search, SEARCH_BYTES))

    def probe_type(self, settings: NapSettings) -> type[TrainedProbe[NapSettings]]:
        from synprobe.probe.nap.trained import NapProbe

        return NapProbe

    def title(self, settings: NapSettings) -> str:
        trees = " on converted trees" * settings.fit.converted
        search = f"{settings.score} score, beam {settings.beam}" if settings.beam else "no search"
        return f"NAP {settings.strategy}{trees}, {search}"

    def trees_read(self, settings: NapSettings) -> TreeKind:
        return "dependencies" if settings.fit.converted else "constituents"

    def measure(self, settings: NapSettings, convention: str) -> Measure:
        return OverTokens(self.tree_kind, convention, settings.fit.converted)

    def gold(self, settings: NapSettings, text: Text) -> Mapping[int, Sentence]:
        from synprobe.probe.nap.data import token_split

        trees = token_split(text, settings.fit).trees
        return {n: Sentence(words=tree.leaves, constituents=tree) for n, tree in trees.items()}


def _own(strategy: Strategy, sentences: Sequence[Sentence], recipe: NapRecipe) -> Own:
    from synprobe.probe.nap.data import phrases_of

    shapes = {shape for s in sentences for shape in node_shapes(phrases_of(s, recipe)[0])}
    # Tokens add children and height to the nodes above words.
    tried = {(c + more, h, d) for c, h, d in shapes for more in range(-c + 1, 20)}
    return Own(strategy, identity_of([int(strategy.opens_after(*s)) for s in sorted(tried)]))
