"""Reporting the client's fields that a translation has no place for."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from synapass.core.changes import Changes

_EMPTY: tuple[object, ...] = (None, "", [], {})

_decode = msgspec.json.Decoder().decode


def exact_decoder(shape: Any) -> Callable[[Raw], Any]:
    """Decodes JSON straight to `shape`, whose types forbid unknown fields, if it fits exactly.

    Nearly all JSON does, and so has nothing to report. The rest comes as plain lists and
    dictionaries, in which the caller can find the field that is unknown or wrong.
    """
    decode_exactly = msgspec.json.Decoder(shape).decode

    def decode(written: Raw) -> Any:
        try:
            return decode_exactly(written)
        except msgspec.ValidationError:
            return _decode(written)

    return decode


def report_unread(
    fields: Mapping[str, Any],
    read: frozenset[str],
    within: str,
    changes: Changes,
    defaults: Mapping[str, tuple[object, ...]],
) -> None:
    """`defaults` has, by a field's name, the values that ask for nothing and so are no loss.

    An unknown field that is `false` or 0 is a loss, because it may be turning something off.
    """
    if read.issuperset(fields):
        return
    for name, value in fields.items():
        if name not in read and value not in _EMPTY and value not in defaults.get(name, ()):
            path = f"{within}.{name}" if within else name
            changes.dropped(path, "it has no meaning in the provider's protocol")
