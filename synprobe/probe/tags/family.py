"""The tags family."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from synprobe.errors import SynprobeError
from synprobe.probe.family import Problem, TrainedProbe
from synprobe.probe.linear.family import LABEL_OPTIONS, LabelFamily
from synprobe.probe.linear.settings import LabelSettings, fitting_asked
from synprobe.probe.measures import Measure
from synprobe.probe.settings import Request
from synprobe.probe.tags.accuracy import Accuracy
from synprobe.probe.tags.labelling import TagSettings
from synprobe.syntax.tags import require_tag_name, tags_of
from synprobe.syntax.trees import Sentence, TreeKind

if TYPE_CHECKING:
    from synprobe.probe.features import Text
    from synprobe.probe.training.resources import Resources


class Tags(LabelFamily):
    name = "tags"
    settings_type = TagSettings
    options = ("tags", *LABEL_OPTIONS)
    selected_by = "tags"
    scores_trees = False

    def settings(self, request: Request) -> Iterator[TagSettings]:
        has_columns, fitting = "dependencies" in request.kinds, fitting_asked(request)
        kind: TreeKind = "dependencies" if has_columns else "constituents"
        for tags in request.option("tags") or ["upos" if has_columns else "xpos"]:
            require_tag_name(tags)
            if not has_columns and tags != "xpos":
                raise SynprobeError(
                    f"{request.treebank} has no {tags}; its bracketed trees' tags are --tags xpos"
                )
            yield TagSettings(tags=tags, kind=kind, **fitting)

    def fit_layers(
        self, problems: Sequence[Problem[Any]], resources: Resources
    ) -> Sequence[Sequence[TrainedProbe[LabelSettings]]]:
        for every, train, dev in problems:
            for settings in every:
                _require_tagged(settings.tags, train.text, "training")
                _require_tagged(settings.tags, dev.text, "dev")
        return super().fit_layers(problems, resources)

    def gold(self, settings: TagSettings, text: Text) -> Mapping[int, Sentence]:
        _require_tagged(settings.tags, text, "test")  # train and dev have passed
        return super().gold(settings, text)

    def measure(self, settings: TagSettings, convention: str) -> Measure:
        return Accuracy(settings.kind, tags=settings.tags)

    def title(self, settings: Any) -> str:
        return f"{settings.tags} tags{super().title(settings)}"


def _require_tagged(tags: str, text: Text, split: str) -> None:
    def is_held(name: str) -> bool:
        return any(any(tags_of(sentence, name)) for sentence in text.sentences)

    if is_held(tags):
        return
    bundles = {bundle for s in text.sentences for bundle in tags_of(s, "feats") if bundle}
    features = {f"feats:{pair.partition('=')[0]}" for b in bundles for pair in b.split("|")}
    held = ", ".join([*filter(is_held, ("upos", "xpos")), *sorted(features)]) or "no tags at all"
    raise SynprobeError(f"no word of the {split} split has {tags}; it has {held}")
