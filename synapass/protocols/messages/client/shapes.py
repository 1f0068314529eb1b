"""The objects of a Messages request that a translation understands."""

from functools import cache
from typing import Any, Literal, TypeVar, final, get_args

import msgspec
from msgspec import Struct

from synapass.core.changes import Changes
from synapass.core.codec import refusal
from synapass.core.conversation import CacheMarker, Effort
from synapass.core.errors import invalid
from synapass.protocols.exact import exact_decoder
from synapass.protocols.messages.frames import Cited
from synapass.protocols.unread import report_unread

T = TypeVar("T", bound=Struct)

_DEFAULTS: dict[str, tuple[object, ...]] = {
    "allowed_callers": (["direct"],),
    "caller": ({"type": "direct"},),
    "citations": ({"enabled": False},),
    "clear_at": ("never",),
    "defer_loading": (False,),
    "eager_input_streaming": (False,),
    "service_tier": ("auto",),
    "speed": ("standard",),
}


@cache
def _fields_of(shape: type[Struct]) -> frozenset[str]:
    tag = ("type",) if shape.__struct_config__.tag else ()
    return frozenset((*shape.__struct_fields__, *tag))


def read(value: Any, shape: type[T], where: str, changes: Changes) -> T:
    """Check one object, and report the fields of it that `shape` has no place for."""
    if isinstance(value, shape):
        return value  # one of `DECODERS` has read it, so it had nothing to report
    known = _fields_of(shape)
    if isinstance(value, dict) and not known.issuperset(value):
        report_unread(value, known, where, changes, _DEFAULTS)
        value = {name: field for name, field in value.items() if name in known}
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise refusal(error, where) from None


class _CacheControl(Struct, gc=False):
    ttl: str | None = None


class Cacheable(Struct, kw_only=True, gc=False, forbid_unknown_fields=True):
    cache_control: _CacheControl | None = None

    @property
    def cache(self) -> CacheMarker | None:
        return CacheMarker(self.cache_control.ttl) if self.cache_control else None


Content = str | list[Any]  # each block is a `Block` already, or is yet to be read as one


class Message(Struct, gc=False, forbid_unknown_fields=True):
    role: Literal["user", "assistant", "system"]
    content: Content = ""
    output_config: dict[str, Any] | None = None


@final
class TextBlock(Cacheable, tag="text"):
    text: str
    citations: list[Cited] | None = None


class Source(Struct):
    type: str
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    content: Content = ""


class MediaBlock(Cacheable):
    source: Source
    title: str | None = None
    context: str | None = None


class Image(MediaBlock, tag="image"):
    pass


class Document(MediaBlock, tag="document"):
    pass


@final
class SearchResult(Cacheable, tag="search_result"):
    source: str
    title: str
    content: Content


class ThinkingBlock(Cacheable, tag="thinking"):
    thinking: str = ""
    signature: str | None = None
    data: str | None = None


class RedactedThinking(ThinkingBlock, tag="redacted_thinking"):
    pass


@final
class ToolUse(Cacheable, tag="tool_use"):
    id: str
    name: str
    input: dict[str, Any]


@final
class ToolResultBlock(Cacheable, tag="tool_result"):
    tool_use_id: str
    content: Content | None = None
    is_error: bool | None = None
    status: str | None = None


@final
class ToolReference(Cacheable, tag="tool_reference"):
    tool_name: str


ShownBlock = TextBlock | Image | Document | SearchResult | ToolReference
Block = ShownBlock | ToolUse | ToolResultBlock | ThinkingBlock | RedactedThinking
BLOCKS: dict[str, type[Block]] = {shape.__struct_config__.tag: shape for shape in get_args(Block)}


def type_of(block: Any, where: str) -> str:
    if isinstance(block, dict):
        kind = block.get("type")
    else:
        kind = block.__struct_config__.tag if isinstance(block, Struct) else None
    if not isinstance(kind, str):
        raise invalid(f"{where}: expected a content block with a `type`", where)
    return kind


class _ExactMessage(Message):
    content: str | list[Block] = ""


class ToolDefinition(Cacheable):
    name: str
    input_schema: dict[str, Any]
    type: Literal["custom"] | None = None
    description: str | None = None
    strict: bool | None = None


class _ChangedTool(Struct):
    type: str
    name: str = ""
    definition: dict[str, Any] | None = None


class ToolChange(Cacheable):
    type: str
    tool: _ChangedTool


class Choice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(Struct):
    type: str
    budget_tokens: int | None = None
    display: str | None = None


class Format(Struct):
    schema: dict[str, Any]


class OutputConfig(Struct):
    effort: Effort | None = None
    format: Format | None = None


class Metadata(Struct):
    user_id: str | None = None


class Settings(Cacheable):
    """The top level. An object left as `dict` here is read, and so reported on, by itself."""

    model: str
    messages: list[Any]
    max_tokens: int
    type: str | None = None
    system: Content | None = None
    stream: bool | None = None
    tools: list[Any] | None = None
    tool_choice: dict[str, Any] | None = None
    thinking: dict[str, Any] | None = None
    output_config: dict[str, Any] | None = None
    output_format: Format | None = None  # the name that `output_config.format` had in beta
    metadata: dict[str, Any] | None = None
    stop_sequences: list[str] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    thread: dict[str, Any] | None = None
    compaction: dict[str, Any] | None = None


DECODERS = {
    "messages": exact_decoder(list[_ExactMessage]),
    "tools": exact_decoder(list[ToolDefinition]),
}
