"""The best valid tree, against enumeration."""

from functools import cache, partial
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synprobe
from synprobe.errors import SynprobeError
from synprobe.syntax.decoding import decode, decoder_of, left_to_right
from synprobe.syntax.decoding.compiling import compiled
from synprobe.syntax.decoding.searches import best_labels
from synprobe.syntax.encodings import ENCODINGS, Encoding, get_encoding
from synprobe.syntax.encodings.relative import Relative
from synprobe.syntax.trees import Bracket, ConstituentTree, DependencyTree, Sentence, in_preorder
from tests.strategies import constituent_trees, dependency_trees
from tests.syntax.test_newer_encodings import crossing_pairs, every_tree

DEPENDENCY = [name for name, encoding in ENCODINGS.items() if encoding.kind == "dependencies"]
# The others have several label sequences for some trees: in other planes, or in another order.
ONE_SEQUENCE_A_TREE = ("relative", "4-bit", "levels", "tetratagging")
ROOTS = ("root", "root=Pred", "root=ROOT")
CROSSING_COSTS = {"2-planar": np.inf, "4-bit": 12, "7-bit": np.inf}
SEEDS = st.integers(0, 2**32)


def bare(words):
    return Sentence(words=("w",) * words)


def heads_over(labels, factored):
    if not factored:
        return [sorted({*labels})]
    return [[(part,) for part in sorted({*parts})] for parts in zip(*labels, strict=True)]


def class_numbers(classes, sequences):
    """[heads, sequences, words]"""
    found, first = [], 0
    for labels in classes:
        numbers, part = {x: i for i, x in enumerate(labels)}, slice(first, first + len(labels[0]))
        found.append([[numbers[label[part]] for label in sequence] for sequence in sequences])
        first = part.stop
    return np.array(found)


def totals(scores, numbers):
    words = np.arange(len(scores[0]))
    return sum(head[words, chosen].sum(1) for head, chosen in zip(scores, numbers, strict=True))


def one_hot(classes, labels, wrong):
    return [
        np.where(np.arange(len(head)) == chosen[0, :, None], 0, wrong).astype(np.float32)
        for head, chosen in zip(classes, class_numbers(classes, [labels]), strict=True)
    ]


def random_scores(seed, classes, words, tied=False):
    generator = np.random.default_rng(seed)
    scores = [generator.normal(-20, 8, (words, len(head))).astype(np.float32) for head in classes]
    return [(head / 12).round() for head in scores] if tied else scores


def bracketings(start, stop):
    if stop - start == 1:
        yield ()
        return
    for cuts in (c for n in range(stop - start) for c in combinations(range(start + 1, stop), n)):
        if cuts:
            spans = zip((start, *cuts), (*cuts, stop), strict=True)
            for name, *children in product("AB", *(bracketings(*span) for span in spans)):
                yield Bracket(name, start, stop), *sum(children, ())


@cache
def all_sequences(name, words, factored):
    """The encoding; heads over the labels of all trees; and the classes of each tree it holds."""
    encoding = ENCODINGS[name].adapted([], factored=factored)
    if name in DEPENDENCY:
        trees = [
            DependencyTree(tree.heads, tuple(other if head else root for head in tree.heads))
            for tree, (other, root) in product(
                every_tree(words), [("det", "root"), ("obj", "Pred")]
            )
        ]
    else:
        leaves = bare(words).words
        chains = [(), tuple(Bracket("C", word, word + 1) for word in range(words))]
        trees = [
            ConstituentTree(leaves, ("XX",) * words, in_preorder(nodes + chain))
            for nodes, chain in product(bracketings(0, words), chains)
        ]
    sequences = [encoding.labels_from_tree(tree) for tree in trees]
    classes = heads_over([label for labels in sequences for label in labels], factored)
    held = [labels for labels in sequences if is_tree(encoding, labels)]
    # Trees come in pairs, which differ only in parts that each word may choose freely.
    return encoding, classes, class_numbers(classes, held), held


def is_tree(encoding, labels):
    tree, repairs = encoding.tree_from_labels(labels, bare(len(labels)))
    again = encoding.labels_from_tree(tree)
    if repairs or (encoding.name in ONE_SEQUENCE_A_TREE and again != list(labels)):
        return False
    if encoding.name not in DEPENDENCY:
        return True
    if encoding.name == "7-bit" and labels[tree.heads.index(0)][0][2] != "1":
        return False  # the root is the only dependent of position 0, and so its outermost
    return [label[1] in ROOTS for label in labels] == [not h for h in tree.heads]


def merit(encoding, scores, labels, total):
    """The total, less what arcs that cross in one plane cost, unless no labels score higher."""
    cost = CROSSING_COSTS.get(encoding.name)
    if not cost or not crosses_in_a_plane(encoding, tuple(labels)):
        return total
    is_unbeaten = encoding.name != "2-planar" and total > sum(h.max(1).sum() for h in scores) - 1e-4
    return total if is_unbeaten else total - cost


@cache
def crosses_in_a_plane(encoding, labels):
    tree, _ = encoding.tree_from_labels(labels, bare(len(labels)))
    structures = [label[0] for label in labels]

    def plane(word, head):
        if encoding.name != "2-planar":
            return encoding.name == "7-bit" and structures[word - 1][1]
        if not head:
            return "of the root alone"
        return "]" in structures[word - 1] if head < word else "[" in structures[word]

    return any(plane(*one) == plane(*other) for one, other in crossing_pairs(tree))


def best_total(encoding, classes, scores):
    [labels] = best_labels(encoding, classes, scores, [(0, len(scores[0]))])
    if labels is None:
        return -np.inf
    assert is_tree(encoding, labels)
    return merit(encoding, scores, labels, totals(scores, class_numbers(classes, [labels]))[0])


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("name", ENCODINGS)
@settings(max_examples=60)
@given(words=st.integers(1, 5), seed=SEEDS, tied=st.booleans())
def test_no_tree_scores_higher(name, factored, words, seed, tied):
    encoding, classes, numbers, held = all_sequences(name, words, factored)
    scores = random_scores(seed, classes, words, tied)
    by_word = sum(
        head[np.arange(words), chosen] for head, chosen in zip(scores, numbers, strict=True)
    )
    by_tree = by_word.reshape(-1, 2, words).max(1).sum(1)
    expected = max(map(partial(merit, encoding, scores), held[::2], by_tree))
    found = best_total(encoding, classes, scores)
    assert found >= expected - 1e-3
    assert name not in ONE_SEQUENCE_A_TREE or found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ENCODINGS)
@settings(max_examples=40)
@given(words=st.integers(2, 5), seed=SEEDS)
def test_the_best_of_all_sequences_of_some_labels_or_none(name, words, seed):
    encoding, classes, _, held = all_sequences(name, words, False)
    generator = np.random.default_rng(seed)
    drawn = [held[index] for index in generator.integers(len(held), size=4)]
    # Each word has a few of the trees' labels, so that sometimes no tree is left.
    options = [
        sorted({labels[word] for labels in drawn if generator.random() < 0.8} or {drawn[0][0]})
        for word in range(words)
    ]
    [scores] = random_scores(seed, classes, words)
    scores[[[label not in allowed for label in classes[0]] for allowed in options]] = -np.inf
    trees = [labels for labels in product(*options) if is_tree(encoding, labels)]
    found = totals([scores], class_numbers(classes, trees)) if trees else []
    expected = max(map(partial(merit, encoding, [scores]), trees, found), default=-np.inf)
    assert best_total(encoding, classes, [scores]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["levels", "4-bit"])
@settings(max_examples=40)
@given(words=st.integers(6, 8), seed=SEEDS)
def test_the_chart_and_the_search_from_left_to_right_agree(name, words, seed):
    encoding, classes, *_ = all_sequences(name, 5, True)
    scores = random_scores(seed, classes, words)
    by_chart = best_total(encoding, classes, scores)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(left_to_right, "CHART_WORDS", 0)
        assert best_total(encoding, classes, scores) == pytest.approx(by_chart, abs=1e-3)


@pytest.mark.parametrize("name", ENCODINGS)
@settings(max_examples=25)
@given(data=st.data(), factored=st.booleans(), wrong=st.sampled_from([-9, -np.inf]))
def test_certain_labels_give_their_tree_crossing_or_not(name, data, factored, wrong):
    trees = dependency_trees() if name in DEPENDENCY else constituent_trees()
    encoding = ENCODINGS[name].adapted([], factored=factored)
    sequences = list(map(encoding.labels_from_tree, data.draw(st.lists(trees, max_size=3))))
    sequences = [x for x in sequences if is_tree(encoding, x)]
    labels = [label for sequence in sequences for label in sequence]
    classes = heads_over(labels, factored)
    given = classes, labels and one_hot(classes, labels, wrong), [bare(len(x)) for x in sequences]
    assert decode(encoding, "best", *given) == decode(encoding, "greedy", *given)


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("name", ENCODINGS)
def test_long_sentences_get_a_tree_from_noise_and_from_ties(name, factored):
    encoding, classes, *_ = all_sequences(name, 5, factored)
    # Whole labels hold the root's position, and the root may not be far from the start.
    noise = random_scores(0, classes, 400)
    scores = [np.concatenate([head, np.zeros_like(head[:150])]) for head in noise]
    assert decode(encoding, "best", classes, scores, [bare(400), bare(150)]).repaired == 0


@pytest.mark.parametrize("words", [120, 600])
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_tree_deeper_than_the_first_limit_is_found(name, words):
    half = words // 2
    if name in DEPENDENCY:  # nested: each of the first half heads its mirror image, or the reverse
        heads = [words - i for i in range(half)] + [words - i - 1 for i in range(half, words)]
        tree = DependencyTree(tuple(heads), tuple("dep" if head else "root" for head in heads))
    else:
        brackets = tuple(Bracket("S", i, words - i) for i in range(half))
        tree = ConstituentTree(bare(words).words, ("XX",) * words, brackets)
    encoding = ENCODINGS[name].adapted([], factored=True)
    labels = encoding.labels_from_tree(tree)
    classes = heads_over(labels, True)
    decoded = decode(encoding, "best", classes, one_hot(classes, labels, -9), [bare(words)])
    assert (decoded.trees, decoded.repaired) == ([tree], 0)


@pytest.mark.parametrize("name", ENCODINGS)
def test_without_a_tree_of_known_labels_the_greedy_one_is_repaired_and_counted(name):
    encoding, classes, *_ = all_sequences(name, 1, True)
    given = classes, random_scores(0, classes, 4), [bare(1), bare(3)]
    best, greedy = (decode(encoding, decoder, *given) for decoder in ("best", "greedy"))
    assert (best.trees[1], best.repaired) == (greedy.trees[1], 1)


@pytest.mark.parametrize("name", ENCODINGS)
def test_scores_that_are_not_numbers_are_repaired_and_counted(name):
    encoding, classes, *_ = all_sequences(name, 4, True)
    scores = [np.full((4, len(head)), np.nan, np.float32) for head in classes]
    assert decode(encoding, "best", classes, scores, [bare(4)]).repaired == 1


@pytest.mark.parametrize("wrong", [-1e9, -np.inf])
def test_a_label_of_probability_zero_is_never_chosen(wrong):
    labels = [("+1", "det"), ("-1", "det"), ("root", "root")]  # a cycle
    classes = heads_over(labels, True)
    given = classes, one_hot(classes, labels, wrong), [bare(3)]
    assert decode(Relative(), "best", *given) == decode(Relative(), "greedy", *given)


class Mine(Relative):
    name = "mine"


def test_ones_own_encoding_is_decoded_by_its_own_search_or_else_greedily():
    class Searching(Mine):
        def best_labels(self, classes, scores):
            return {2: [("+1", "dep"), ("root", "root")], 3: [("+1", "dep")]}.get(len(scores[0]))

    classes = [[("root",), ("+1",)], [("root",), ("dep",)]]
    given = classes, [np.zeros((3, 2), np.float32)] * 2, [bare(2), bare(1)]
    assert [decoder_of(x, "best") for x in (Mine(), Searching())] == ["greedy", "best"]
    assert decode(Mine(), "best", *given) == decode(Mine(), "greedy", *given)
    decoded = decode(Searching(), "best", *given)
    assert ([tree.heads for tree in decoded.trees], decoded.repaired) == ([(2, 0), (0,)], 1)
    with pytest.raises(SynprobeError, match="best_labels of the encoding mine"):
        decode(Searching(), "best", *given[:2], [bare(3)])


@pytest.mark.parametrize("lacking", ["name", "kind", "parts"])
def test_an_encoding_that_lacks_a_field_is_told_which(lacking):
    fields = {"name": "mine", "kind": "dependencies", "parts": ("head",)}
    del fields[lacking]
    methods = dict.fromkeys(["labels_from_tree", "tree_from_labels"], lambda *_: None)
    with pytest.raises(SynprobeError, match=f"the encoding Bare needs .*{lacking} = "):
        get_encoding(type("Bare", (Encoding,), fields | methods)())


def test_a_search_compiles_where_its_machine_code_cannot_be_kept():
    names = {}
    exec("def double(number): return 2 * number", names)  # with no file, it has no cache folder
    assert compiled(names["double"])(4) == 8


def test_a_direct_subclass_without_a_name_is_refused_by_a_probe_run(sample_cache):
    methods = dict.fromkeys(["labels_from_tree", "tree_from_labels"], lambda *_: None)
    with pytest.raises(SynprobeError, match="the encoding Bare needs a name"):
        spec = synprobe.ProbeSpec(encodings=[type("Bare", (Encoding,), methods)()], layers=1)
        synprobe.run_probes(spec, cache=sample_cache("bert"))
