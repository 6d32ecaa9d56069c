"""Pickles that carry a family from a script or notebook to a worker."""

import io
from typing import Any

import cloudpickle
import msgspec

# A struct's fields are fixed as its class is made, and cloudpickle makes a class empty.
_SET_BY_MSGSPEC = ("__struct_", "__msgspec_", "__slots__", "__match_args__", "__annotat")


def dumps(value: object) -> bytes:
    """For `pickle.loads`. Classes that cannot be imported go by value, a `Settings` too."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        is_struct = isinstance(value, type) and issubclass(value, msgspec.Struct)
        if reduced is NotImplemented or not is_struct:
            return reduced
        fields = [
            (
                field.name,
                field.type,
                _given(default=field.default, default_factory=field.default_factory),
            )
            for field in msgspec.structs.fields(value)
        ]
        members = {
            name: member
            for name, member in vars(value).items()
            if name not in value.__struct_fields__ and not name.startswith(_SET_BY_MSGSPEC)
        }
        made_of = value.__name__, value.__bases__, fields, "__post_init__" in members
        # Methods come afterwards, since they may refer to their class.
        return _struct_class, made_of, members, None, None, _add_members


def _given(**defaults: Any) -> dict[str, Any]:
    return {name: value for name, value in defaults.items() if value is not msgspec.NODEFAULT}


def _struct_class(name: str, bases: tuple[type, ...], fields: list[Any], checks: bool) -> type:
    return msgspec.defstruct(
        name,
        [(field, kind, msgspec.field(**default)) for field, kind, default in fields],
        bases=bases,
        kw_only=True,
        namespace={"__post_init__": lambda self: self.__post_init__()} if checks else None,
    )


def _add_members(kind: type, members: dict[str, Any]) -> None:
    for name, member in members.items():
        setattr(kind, name, member)
