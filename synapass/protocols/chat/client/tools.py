"""Reading Chat's three kinds of tool: functions, legacy functions and custom tools."""

from synapass.core.changes import Changes
from synapass.core.conversation import Tool, ToolChoice
from synapass.core.errors import invalid, missing
from synapass.protocols.chat.client.shapes import (
    ChatRequest,
    Function,
    ToolEntry,
    cache_marker,
)
from synapass.protocols.tools import custom_tool, parameters


def decode_tools(request: ChatRequest, changes: Changes) -> list[Tool]:
    tools = [_function(function) for function in request.functions or ()]
    for number, entry in enumerate(request.tools or ()):
        if entry.type == "function" and entry.function:
            tool = _function(entry.function)
        elif entry.type == "custom" and entry.custom:
            custom = entry.custom
            grammar = (custom.format or {}).get("grammar")
            tool = custom_tool(custom.name, custom.description, grammar, changes)
        elif entry.type in ("function", "custom"):
            path = f"tools[{number}].{entry.type}"
            raise missing(path)
        else:
            changes.dropped(f"tools.{entry.type}", "a hosted tool that this provider lacks")
            continue
        tool.cache = cache_marker(entry.cache_control)
        tools.append(tool)
    return tools


def decode_tool_choice(request: ChatRequest) -> ToolChoice | None:
    choice = request.tool_choice or request.function_call
    if choice is None:
        return None
    if isinstance(choice, str):
        return ToolChoice("required" if choice == "any" else choice)
    if isinstance(choice, Function):
        return ToolChoice("required", (choice.name,))
    if allowed := choice.allowed_tools:
        names = _names(allowed.tools)
        return ToolChoice(allowed.mode, names) if names else ToolChoice("none")
    if names := _names([choice]):
        return ToolChoice("required", names)
    raise invalid("tool_choice: it names no function or custom tool", "tool_choice")


def _names(entries: list[ToolEntry]) -> tuple[str, ...]:
    return tuple(tool.name for entry in entries if (tool := entry.function or entry.custom))


def _function(function: Function) -> Tool:
    return Tool(
        name=function.name,
        description=function.description,
        schema=parameters(function.parameters),
        strict=function.strict or None,
    )
