"""Checking a request's tools and its `tool_choice`, from what its reader has decoded anyway.

Providers keep adding types of tool, so only the types that a client defines itself are checked.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from synapass.core.errors import invalid, missing
from synapass.protocols.body import ModelName

_Name = Annotated[str, Meta(min_length=1)]
_DEFINED = ("function", "custom")


class _Schema(Struct, gc=False):
    """Any object. Its members are not looked at, which would cost as much as the rest."""


class ChatFunction(Struct, gc=False):
    name: _Name
    description: str | None = None
    parameters: _Schema | None = None


class ChatTool(Struct, gc=False):
    type: str = "function"
    function: ChatFunction | None = None
    custom: ChatFunction | None = None


class _ChatAllowed(Struct, gc=False):
    tools: list[ChatTool]


class _ChatChoice(ChatTool, gc=False):
    allowed_tools: _ChatAllowed | None = None


ChatChoice = Literal["auto", "none", "required", "any"] | _ChatChoice  # `any` is Mistral's


class MessagesTool(Struct, gc=False):
    type: str | None = None
    name: _Name | None = None
    description: str | None = None
    input_schema: _Schema | None = None
    model: ModelName | None = None  # the advisor tool calls a second model


class MessagesChoice(Struct, gc=False):
    type: Literal["auto", "any", "tool", "none"]
    name: _Name | None = None


class ResponsesTool(Struct, gc=False):
    """A tool, or a `tool_choice` that is an object."""

    type: str
    name: _Name | None = None
    description: str | None = None
    parameters: _Schema | None = None
    tools: "list[ResponsesTool] | None" = None  # of a namespace, or those that are allowed


ResponsesChoice = Literal["auto", "none", "required"] | ResponsesTool


def check_chat_tools(tools: Sequence[ChatTool], choice: ChatChoice | None) -> None:
    for at, tool in enumerate(tools):
        if tool.type in _DEFINED and getattr(tool, tool.type) is None:
            raise missing(f"tools[{at}].{tool.type}")
    if not isinstance(choice, _ChatChoice):
        return
    names = {named.name for tool in tools if (named := tool.function or tool.custom)}
    for chosen in choice.allowed_tools.tools if choice.allowed_tools else [choice]:
        if chosen.type in _DEFINED:
            named = getattr(chosen, chosen.type)
            _check_chosen(named and named.name, names)


def check_messages_tools(
    tools: Sequence[MessagesTool], added: Sequence[MessagesTool], choice: MessagesChoice | None
) -> None:
    """`added` are those that the conversation brings in along the way."""
    for at, tool in enumerate(tools):
        if tool.type in (None, "custom") and (tool.name is None or tool.input_schema is None):
            raise missing(f"tools[{at}].{'input_schema' if tool.name else 'name'}")
    if choice and choice.type == "tool":
        names = {tool.name for tool in (*tools, *added)}
        if None not in names:  # a toolset has no name, and only the provider knows its tools
            _check_chosen(choice.name, names)


def check_responses_tools(
    tools: Sequence[ResponsesTool], choice: ResponsesChoice | None, *, are_all: bool
) -> None:
    """They are not all if a stored prompt or the conversation may bring in more."""
    for at, tool in enumerate(tools):
        if tool.name is None and tool.type in (*_DEFINED, "namespace"):
            raise missing(f"tools[{at}].name")
    if not isinstance(choice, ResponsesTool):
        return
    names = {tool.name for tool in _with_members(tools)}
    for chosen in _with_members([choice]):
        if chosen.type in _DEFINED and (are_all or not chosen.name):
            _check_chosen(chosen.name, names)


def _with_members(tools: Iterable[ResponsesTool]) -> list[ResponsesTool]:
    return [one for tool in tools for one in (tool, *(tool.tools or ()))]


def _check_chosen(name: str | None, declared: Collection[str | None]) -> None:
    if name is None:
        raise invalid("tool_choice: it does not name a tool", "tool_choice")
    if name not in declared:
        message = f"tool_choice: it names a tool that is not in `tools`, `{name[:100]}`"
        raise invalid(message, "tool_choice")
