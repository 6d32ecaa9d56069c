"""`relative`: each known offset is an arc, and the best tree is a spanning arborescence."""

import numpy as np

from synprobe.syntax.decoding.arborescence import best_arcs
from synprobe.syntax.decoding.heads import Found, Spans, split_labels
from synprobe.syntax.decoding.moves import Move, Moves
from synprobe.syntax.encodings.base import Classes, Scores
from synprobe.syntax.encodings.dependency import is_root_relation
from synprobe.syntax.encodings.relative import ROOT_STRUCTURE


def best_labels(classes: Classes, scores: Scores, spans: Spans) -> Found:
    """Each sentence's labels, or None where the known ones make no tree."""
    has_root_label = any(label[0] == ROOT_STRUCTURE for label in classes[0])

    def admits(move: Move) -> bool:
        structure, is_root = move
        return bool(not has_root_label or is_root == (structure == ROOT_STRUCTURE))

    moves = Moves(classes, (str, is_root_relation), admits)
    roots = {key: number for number, (key, is_root) in enumerate(moves.keys) if is_root}
    arcs = [number for number, (_, is_root) in enumerate(moves.keys) if not is_root]
    if not roots:
        return [None] * len(spans)
    offsets = np.array([int(moves.keys[number][0]) for number in arcs], np.int32)
    # Without a label of its own, the root's is its offset to position 0.
    longest = max(stop - start for start, stop in spans)
    at_position = np.array(
        [roots.get(ROOT_STRUCTURE, roots.get(str(-word), -1)) for word in range(1, longest + 1)]
    )
    root_moves = np.concatenate([at_position[: stop - start] for start, stop in spans])
    totals = moves.scores(scores)
    table = totals.take([0, *arcs], axis=1)
    table[:, 0] = np.where(root_moves < 0, -np.inf, totals[np.arange(len(totals)), root_moves])
    columns = np.zeros(len(table), np.int32)
    found = [best_arcs(table[start:stop], offsets, 1, columns[start:stop]) for start, stop in spans]
    chosen = np.where(columns == 0, root_moves, np.array([0, *arcs])[columns])
    return split_labels(moves.labels(scores, chosen), spans, found)
