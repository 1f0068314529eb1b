"""Tools, their names and their calls, in the forms that every provider takes."""

import base64
import hashlib
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from synapass.core.changes import Changes
from synapass.core.conversation import Conversation, Tool, ToolCall, ToolChoice, ToolResult, Turn
from synapass.core.errors import UncarriableError, invalid
from synapass.protocols.base import UNREADABLE

# What OpenAI, Anthropic and Bedrock have in common. MCP servers' names often do not fit it.
USUAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_UNUSUAL_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


class _CustomArguments(Struct):
    input: str


class _AnyObject(Struct, gc=False):
    """Having no fields, it checks an object's syntax and builds nothing."""


check_object = msgspec.json.Decoder(_AnyObject).decode
_decode_custom = msgspec.json.Decoder(_CustomArguments).decode


def parameters(schema: dict[str, Any] | None) -> dict[str, Any]:
    """Leaving the schema out is OpenAI's way to say that a function takes nothing."""
    return schema or {"type": "object", "properties": {}}


def custom_tool(name: str, description: str | None, grammar: object, changes: Changes) -> Tool:
    """A tool that takes free text, as a function. `grammar` has a `syntax` and a `definition`."""
    changes.renamed("tools.custom", "sent as a function with one string, `input`")
    if isinstance(grammar, dict) and (definition := grammar.get("definition")):
        changes.weakened("tools.custom.format", "the grammar is described, but not enforced")
        rules = f"`input` must follow this {grammar.get('syntax', '')} grammar:\n{definition}"
        description = f"{description}\n\n{rules}" if description else rules
    schema = {
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The tool's whole input."}},
        "required": ["input"],
        "additionalProperties": False,
    }
    return Tool(name=name, description=description, schema=schema)


def custom_arguments(text: str) -> str:
    return msgspec.json.encode(_CustomArguments(text)).decode()


def custom_input(arguments: str) -> str:
    try:
        return _decode_custom(arguments).input
    except UNREADABLE:
        return arguments


def settle_choice(conversation: Conversation, changes: Changes) -> None:
    """Leave no setting that is about a tool which is not sent, since providers refuse those."""
    choice = conversation.tool_choice
    if choice and not {tool.name for tool in conversation.tools}.issuperset(choice.names):
        raise invalid("tool_choice: it names a tool that is not in `tools`", "tool_choice")
    if not conversation.tools:
        if choice and choice.mode == "required":
            changes.dropped("tool_choice", "no tool is left to call")
        conversation.tool_choice = conversation.parallel_tool_calls = None


def allowed_tools(conversation: Conversation, changes: Changes) -> list[Tool]:
    """For a wire whose tool choice cannot list names: a model calls only what it is offered."""
    choice = conversation.tool_choice
    names = set(choice.names if choice else ())
    allowed = [tool for tool in conversation.tools if not names or tool.name in names]
    if len(allowed) < len(conversation.tools):
        changes.renamed("tool_choice", "only the tools that it allows are sent")
    return allowed


def portable_name(name: str) -> str:
    """A name that every wire takes. It depends on nothing else, so each turn gets the same."""
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    # The end says what the tool does, and the start only whose it is.
    return f"t{digest}_{_UNUSUAL_CHARACTER.sub('_', name[-54:])}"


def tool_calls(turns: list[Turn]) -> list[ToolCall]:
    return [part for turn in turns for part in turn.parts if type(part) is ToolCall]


def fit_tool_names(
    conversation: Conversation, allowed: re.Pattern[str], changes: Changes
) -> dict[str, str]:
    """Replace the names that a wire would refuse. Returns the client's own by their stand-ins."""
    named: list[Tool | ToolCall] = [*conversation.tools, *tool_calls(conversation.turns)]
    names = {one.name for one in named}
    fitted = {name: portable_name(name) for name in names if not allowed.fullmatch(name)}
    if not fitted:
        return {}
    originals = {stand_in: name for name, stand_in in fitted.items()}
    if len(originals) < len(fitted) or not names.isdisjoint(originals):
        raise UncarriableError("two tools that this provider would know by one name")
    changes.renamed("tool names", "this provider refuses their length or characters")
    for one in named:
        one.name = fitted.get(one.name, one.name)
    if choice := conversation.tool_choice:
        chosen = tuple(fitted.get(name, name) for name in choice.names)
        conversation.tool_choice = ToolChoice(choice.mode, chosen)
    return originals


def fitted_id(call_id: str, allowed: re.Pattern[str], changes: Changes) -> str:
    """An id that a wire takes. It depends on nothing else, so each turn gets the same.

    The replacement is nine letters and digits, which is the strictest rule of any provider.
    """
    if allowed.fullmatch(call_id):
        return call_id
    changes.renamed("tool call ids", "this provider refuses their form")
    return base64.b32encode(hashlib.sha256(call_id.encode()).digest())[:9].decode()


def fit_tool_ids(turns: list[Turn], allowed: re.Pattern[str], changes: Changes) -> None:
    fitted: dict[str, str] = {}
    for turn in turns:
        for part in turn.parts:
            if type(part) is ToolCall:
                fitted[part.id] = part.id = fitted_id(part.id, allowed, changes)
            elif type(part) is ToolResult:
                part.call_id = fitted.get(part.call_id) or fitted_id(part.call_id, allowed, changes)


def arguments_object(call: ToolCall, changes: Changes) -> Raw | dict[str, str]:
    """A call's arguments, for a wire that takes an object rather than text."""
    text = call.arguments.strip() or "{}"
    try:
        check_object(text)
    except UNREADABLE:
        changes.weakened("tool call arguments", "not a JSON object; sent as `unparsed_arguments`")
        return {"unparsed_arguments": call.arguments}
    return Raw(text)
