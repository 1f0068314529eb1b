"""Containers in which providers run code. Each belongs to the tenant in whose answer it appears.

A container keeps files from turn to turn, and its id alone opens it to anyone on the account.
"""

from collections.abc import Iterable
from itertools import takewhile

from synapass.protocols.base import Leg, Memo

_PREFIX = "container:"
_NOT_AN_ID = ("", "auto")  # vLLM answers with `auto` as the id of every container


class Exclusive(Memo, frozen=True):
    """A memo that is filed for all tenants, with the id of the one that owns it as its data."""


def keys_of(named: Iterable[object]) -> list[str]:
    """Keys for those values that are ids. They must lead a request's `references`."""
    return [_PREFIX + one for one in named if isinstance(one, str) and one not in _NOT_AN_ID]


def keys_among(references: Iterable[str]) -> list[str]:
    return list(takewhile(lambda key: key.startswith(_PREFIX), references))


def named_in(*values: object) -> list[object]:
    """Responses has a `container_id` on a call and within a shell's `environment`."""
    return [value.get("container_id") if isinstance(value, dict) else value for value in values]


def own(leg: Leg, named: Iterable[object]) -> None:
    for key in keys_of(named):
        leg.remember(key, Exclusive(leg.lane.provider.id, binding=True))
