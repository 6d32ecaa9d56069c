"""Random trees for property tests."""

from hypothesis import strategies as st

from synprobe.syntax.trees import Bracket, ConstituentTree, DependencyTree, in_preorder

CATEGORIES = st.sampled_from(["S", "NP", "VP", "A~B", "x@y", "50%"])


@st.composite
def dependency_trees(draw, projective=False):
    words = draw(st.integers(1, 12))
    heads = [0] * words

    def attach(start, stop, head):
        while start < stop:
            end = stop if head == 0 else draw(st.integers(start + 1, stop))
            word = draw(st.integers(start, end - 1))
            heads[word] = head
            attach(start, word, word + 1)
            attach(word + 1, end, word + 1)
            start = end

    if projective:
        attach(0, words, 0)
    else:
        order = draw(st.permutations(range(1, words + 1)))
        for index, word in enumerate(order[1:], start=1):
            heads[word - 1] = draw(st.sampled_from(order[:index]))
    root = draw(st.sampled_from(["root", "ROOT", "Pred"]))
    others = st.sampled_from(["obj", "nmod:poss", "a_b"])
    return DependencyTree(tuple(heads), tuple(draw(others) if head else root for head in heads))


@st.composite
def constituent_trees(draw, max_words=10):
    words = draw(st.integers(1, max_words))
    brackets = []

    def cover(start, stop, at_least):
        for _ in range(draw(st.integers(at_least, 2))):
            brackets.append(Bracket(draw(CATEGORIES), start, stop))
        if stop - start > 1:
            cuts = sorted(draw(st.sets(st.integers(start + 1, stop - 1), min_size=1)))
            for left, right in zip([start, *cuts], [*cuts, stop], strict=True):
                cover(left, right, 0)

    cover(0, words, 1)
    leaves = tuple(f"w{index}" for index in range(words))
    return ConstituentTree(leaves, ("T",) * words, in_preorder(brackets))
