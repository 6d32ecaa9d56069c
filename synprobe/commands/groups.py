"""Groups of options, declared once and taken by several commands."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

_Spec = TypeVar("_Spec")
_Command = Callable[..., None]


def taking(*groups: type) -> Callable[[_Command], _Command]:
    """Adds each group's annotated attributes to a command, which finds their values in
    `context.params`. Of two options with one name, the first counts."""

    def decorate(command: _Command) -> _Command:
        own = inspect.signature(command).parameters
        every = dict(own)
        for group in groups:
            for name, annotation in inspect.get_annotations(group).items():
                default, kind = getattr(group, name), inspect.Parameter.KEYWORD_ONLY
                every.setdefault(
                    name, inspect.Parameter(name, kind, default=default, annotation=annotation)
                )

        @wraps(command)
        def extended(**given: Any) -> None:
            command(**{name: given[name] for name in own})

        extended.__signature__ = inspect.Signature([*every.values()])  # type: ignore[attr-defined]
        extended.__annotations__ = {name: option.annotation for name, option in every.items()}
        return extended

    return decorate


def spec_from(kind: Callable[..., _Spec], given: dict[str, Any]) -> _Spec:
    """An option that the command lacks keeps the spec's default."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if given.get(name) is not None})
