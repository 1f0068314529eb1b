"""Decoding JSON straight to its types, which is quickest, when it fits them exactly."""

import operator
from collections.abc import Callable
from functools import reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Raw, Struct, structs

_USUAL_DEPTH = 5  # of a value that may be anything, such as a tool's input

_Read = Callable[[Raw], Any]
_decode = msgspec.json.Decoder().decode


def exact_decoder(shape: Any, otherwise: _Read = _decode) -> _Read:
    """Decodes JSON to `shape`, whose types forbid unknown fields, if it fits.

    Nearly all JSON does, and so has nothing to report. By default the rest comes as plain lists and
    dictionaries, in which the caller can find the field that is unknown or wrong.
    """
    decode_exactly = msgspec.json.Decoder(shape).decode

    def decode(written: Raw) -> Any:
        try:
            return decode_exactly(written)
        except msgspec.ValidationError:
            return otherwise(written)

    return decode


def exact(shape: Any) -> Any:
    """`shape` without unknown fields, which the decoder would skip unread, or unbounded depth.

    JSON that fits it is therefore good UTF-8, and well within the limit on nesting. A struct's
    `usual_extras` name the fields that clients often send and the gateway does not look at.
    """
    origin, members = get_origin(shape), get_args(shape)
    if shape is Any:
        return _nested_at_most(_USUAL_DEPTH)
    if isinstance(shape, type) and issubclass(shape, Struct):
        fields = [_exact_field(one) for one in structs.fields(shape)]
        fields += [(name, exact(Any), None) for name in getattr(shape, "usual_extras", ())]
        return msgspec.defstruct(shape.__name__, fields, bases=(shape,), forbid_unknown_fields=True)
    if origin is Annotated:
        return Annotated[exact(members[0]), *members[1:]]
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(exact, members))
    return origin[*map(exact, members)] if origin in (list, dict) else shape


def _exact_field(field: structs.FieldInfo) -> tuple[str, Any, Any]:
    settings = {"default": field.default, "default_factory": field.default_factory}
    return field.name, exact(field.type), msgspec.field(name=field.encode_name, **settings)


def _nested_at_most(depth: int) -> Any:
    scalar = str | int | float | bool | None
    if not depth:
        return scalar
    member = _nested_at_most(depth - 1)
    return scalar | list[member] | dict[str, member]  # type: ignore[valid-type]
