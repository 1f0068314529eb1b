"""A Messages request's tools, as they stand at the end of its conversation."""

from typing import Any, Literal

from synapass.core.changes import Changes
from synapass.core.conversation import Conversation, Tool, ToolChoice
from synapass.core.errors import missing
from synapass.protocols.messages.client import shapes
from synapass.protocols.messages.client.shapes import read

_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "any": "required",
    "tool": "required",
}


class Toolbox:
    """System turns can add and withdraw tools. Other protocols have one list for the request."""

    def __init__(self, definitions: list[Any], changes: Changes) -> None:
        self._changes = changes
        self._tools: dict[str, Tool] = {}
        self._withdrawn: set[str] = set()
        for definition in definitions:
            self._define(definition)

    def apply(self, block: Any) -> bool:
        """Whether this block of a system turn was a change of tools."""
        if shapes.type_of(block, "messages[].content[]") not in ("tool_addition", "tool_removal"):
            return False
        change = read(block, shapes.ToolChange, "messages[].content[]", self._changes)
        self._changes.renamed(f"{change.type} blocks", "applied to the request's tools")
        if change.cache:
            self._changes.dropped("cache markers", "one was on a change of tools")
        if change.tool.definition:
            self._define(change.tool.definition)
        elif change.tool.type == "tool_reference" and change.type == "tool_removal":
            self._withdrawn.add(change.tool.name)
        elif change.tool.type == "tool_reference":
            self._withdrawn.discard(change.tool.name)
        return True

    def offer(self, conversation: Conversation, written_choice: dict[str, Any] | None) -> None:
        offered = {name: tool for name, tool in self._tools.items() if name not in self._withdrawn}
        conversation.tools = list(offered.values())
        if not written_choice:
            return
        choice = read(written_choice, shapes.Choice, "tool_choice", self._changes)
        if choice.type == "tool" and not choice.name:
            raise missing("tool_choice.name")
        names = (choice.name,) if choice.type == "tool" and choice.name else ()
        if offered and all(name in offered for name in names):
            conversation.tool_choice = ToolChoice(_MODES[choice.type], names)
            conversation.parallel_tool_calls = False if choice.disable_parallel_tool_use else None
        elif _MODES[choice.type] == "required":
            self._changes.dropped("tool_choice", "the tool that it requires is not sent")

    def _define(self, definition: dict[str, Any] | shapes.ToolDefinition) -> None:
        if isinstance(definition, dict) and (kind := definition.get("type")) not in (
            None,
            "custom",
        ):
            self._changes.dropped(f"tools[{kind}]", "only Anthropic's models have this tool")
            return
        tool = read(definition, shapes.ToolDefinition, "tools[]", self._changes)
        self._withdrawn.discard(tool.name)
        self._tools[tool.name] = Tool(
            name=tool.name,
            description=tool.description,
            schema=tool.input_schema,
            strict=tool.strict,
            cache=tool.cache,
        )
