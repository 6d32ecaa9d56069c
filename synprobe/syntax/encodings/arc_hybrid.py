"""Arc-hybrid transitions, cut at each shift (Gómez-Rodríguez et al. 2020)."""

from collections.abc import Sequence

from synprobe.syntax.encodings.dependency import DependencyEncoding, PartialHeads


class ArcHybrid(DependencyEncoding):
    name = "arc-hybrid"
    structure_pattern = r"SH(?:_LA|_RA)*"

    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        last_dependent = {head: word for word, head in enumerate(heads, start=1)}
        stack = [0]
        structures = []
        for word in range(1, len(heads) + 1):
            stack.append(word)
            transitions = ["SH"]
            while top := stack[-1]:
                if heads[top - 1] == word + 1:
                    transitions.append("LA")
                elif heads[top - 1] == stack[-2] and last_dependent.get(top, 0) <= word:
                    transitions.append("RA")
                else:
                    break
                stack.pop()
            structures.append("_".join(transitions))
        return structures

    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        heads: PartialHeads = [None] * len(structures)
        stack = [0]
        skipped = 0
        for word, structure in enumerate(structures, start=1):
            stack.append(word)
            for transition in structure.split("_")[1:]:
                if len(stack) == 1 or (transition == "LA" and word == len(structures)):
                    skipped += 1
                    continue
                dependent = stack.pop()
                heads[dependent - 1] = word + 1 if transition == "LA" else stack[-1]
        return heads, skipped
