"""Reporting the client's fields that a translation has no place for."""

from collections.abc import Mapping
from typing import Any

from synapass.core.changes import Changes

_EMPTY: tuple[object, ...] = (None, "", [], {})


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
