"""The stages of all caches in one order, with what each waits for. Both executors follow it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from synprobe.grouping import grouped
from synprobe.study.sweep.pipelines import CachePlan, Stage


@dataclass(frozen=True)
class Step:
    stage: Stage
    needs: list[Stage] = field(default_factory=list)  # to have succeeded
    follows: list[Stage] = field(default_factory=list)  # to have ended, in any way


def steps_of(plans: Sequence[CachePlan], caches_at_once: int | None = None) -> list[Step]:
    """No step waits for a later one. Of the caches that have the same twins, the first is
    extracted before the others and deleted after them, so that they can copy its vectors."""
    steps: list[Step] = []
    deletions: list[Stage] = []
    for first, *others in grouped(plans, lambda plan: plan.twins or plan.place.key):
        lent: list[Step] = []
        for plan in (first, *others):
            own = [
                Step(stage, [*plan.stages[:index][-1:]]) for index, stage in enumerate(plan.stages)
            ]
            if caches_at_once and plan.disk:
                room = max(caches_at_once - len(lent), 1)
                own[0].follows.extend(deletions[-room:][:1] if len(deletions) >= room else [])
            if plan is not first:
                own[0].follows.append(_extraction(first))
                for deletion in lent:
                    deletion.follows.append(_extraction(plan))
            if own and own[-1].stage.kind == "delete":
                if plan is first and others:
                    lent.append(own.pop())
                elif plan.disk:
                    deletions.append(own[-1].stage)
            steps += own
        steps += lent
        deletions += [step.stage for step in lent]
    return steps


def _extraction(plan: CachePlan) -> Stage:
    return [stage for stage in plan.stages if stage.kind == "extract"][-1]
