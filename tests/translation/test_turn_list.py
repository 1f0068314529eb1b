"""A large body is read in one pass where its bounds can be guessed, and always to the same end."""

import json
from typing import Any

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import Struct

from synapass.core.errors import GatewayError
from synapass.protocols.body import read_body
from synapass.protocols.turn_list import TurnList

TURNS = TurnList("messages", "role")
LONG = {"role": "user", "content": 'é"role"}],' * 4000}
LAST = {"content": [{"text": "}]"}], "role": "user"}
OPENING = b'{"model":"a","messages":[%b,' % json.dumps(LONG).encode()
# What may follow it, and mislead a guess.
PIECES = [
    *(b'{"role":"user"}', b'{"role":"user"}]', b'{"input":[{"role":1}]}', b'{"role":"\xff"}'),
    *(b',"model":"b"', b',"messages":[{"role":"tool"}]', b',"x":{"messages":[{"role":2}]}'),
    *(b',"\\u006dessages":0', b',"tools":[{"role":{}}]', b',"deep":' + b"[" * 200 + b"]" * 200),
    *(b",", b"]", b"}", b" ", b'"'),
]


class Shape(Struct):
    model: str
    messages: Any


def read(body, turns):
    try:
        fields, checked = read_body(body, Shape, turns)
    except GatewayError as error:
        return error.message
    return [(name, bytes(value)) for name, value in fields.items()], checked


@pytest.mark.parametrize("spelling", [{"separators": (",", ":")}, {}, {"indent": "\t"}])
@pytest.mark.parametrize("after", [{}, {"tools": [{"parameters": {"a": [{}]}}], "n": 1.0}])
def test_usual_bodies_are_read_in_one_pass(spelling, after):
    sent = {"model": "a", "messages": [LONG, LAST], **after}
    body = json.dumps(sent, **spelling).encode()
    assert TURNS.read(body)[1] == sent
    assert read(body, TURNS) == read(body, None)


@given(st.lists(st.sampled_from(PIECES), max_size=4).map(b"".join), st.booleans())
@example(b',"model":"b","tools":[{"role":{}}]', True)  # a second model must not hide in the slice
@example(b',"messages":[{"role":"tool"}]', True)
def test_a_guess_never_changes_the_outcome(rest, is_closed):
    body = OPENING + (b'{"role":"user"}]' if is_closed else b"") + rest + b"}"
    assert read(body, TURNS) == read(body, None)


def test_an_array_of_that_name_elsewhere_is_not_taken_for_the_conversation():
    body = json.dumps({"model": "a", "messages": 0, "x": {"messages": [LONG, LAST]}}).encode()
    assert TURNS.read(body) is None


def test_the_limit_on_nesting_holds_inside_the_conversation():
    def with_depth(depth):
        nest = b"[" * (depth - 3) + b"]" * (depth - 3)
        return OPENING + b'{"deep":%b,"role":"user"}]}' % nest

    assert TURNS.read(with_depth(201))
    assert "200 deep" in read(with_depth(201), TURNS)
    assert read(with_depth(200), TURNS)[1].model == "a"
