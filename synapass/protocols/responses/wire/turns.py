"""The turns of a conversation as input items."""

from collections.abc import Iterable

from synapass.core.changes import Changes
from synapass.core.conversation import (
    CacheMarker,
    Media,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from synapass.core.errors import UncarriableError
from synapass.protocols.common import Json, file_name, media_url
from synapass.protocols.responses.wire.replay import AFTER_COMMENTARY, reasoning_item

_LIFETIMES = ("30m", "12h")
_BARE_TEXT = frozenset({"type", "text"})


class ItemWriter:
    def __init__(self, changes: Changes, *, takes_breakpoints: bool) -> None:
        self._changes = changes
        self._takes_breakpoints = takes_breakpoints

    def items(self, turns: Iterable[Turn]) -> list[Json]:
        items: list[Json] = []
        for turn in turns:
            if turn.name:
                self._changes.dropped("messages.name", "this provider's messages have no names")
            items += self._answer(turn.parts) if turn.role == "assistant" else self._prompt(turn)
        return items

    def drop_marker(self, marker: CacheMarker | None) -> None:
        if marker:
            self._changes.dropped("cache markers", "this provider chooses for itself what to cache")

    def _prompt(self, turn: Turn) -> list[Json]:
        items = [self._result(part) for part in turn.parts if type(part) is ToolResult]
        if len(items) == len(turn.parts):
            return items
        content = [self._content(part) for part in turn.parts if type(part) is not ToolResult]
        return [*items, {"type": "message", "role": turn.role, "content": content}]

    def _answer(self, parts: list[Part]) -> list[Json]:
        messages: list[Json] = []
        items: list[Json] = []
        for part in parts:
            if (type(part) is Text or type(part) is ToolCall) and part.cache:
                self.drop_marker(part.cache)
            if type(part) is Text or type(part) is Refusal:
                if type(part) is Refusal:
                    self._changes.renamed("refusal", "sent as the assistant's text")
                elif part.citations:
                    self._changes.dropped("citations", "this provider takes back only its own")
                if part.text:
                    messages.append({"type": "message", "role": "assistant", "content": part.text})
                    items.append(messages[-1])
            elif type(part) is ToolCall:
                if part.opaque == AFTER_COMMENTARY:
                    while messages:
                        messages.pop()["phase"] = "commentary"
                items.append(
                    {
                        "type": "function_call",
                        "call_id": part.id,
                        "name": part.name,
                        "arguments": part.arguments or "{}",
                    }
                )
            elif type(part) is not Reasoning:
                raise UncarriableError("media or a tool result in an assistant's turn")
            elif part.opaque:
                items.append(reasoning_item(part, part.opaque))
            else:
                self._changes.dropped("reasoning", "this provider takes back only its own")
        while items and items[-1]["type"] == "reasoning":
            items.pop()
            self._changes.dropped("reasoning", "the provider refuses it with no item after it")
        return items

    def _result(self, result: ToolResult) -> Json:
        if result.is_error:
            self._changes.dropped("is_error", "this provider's tool results have no such flag")
        content = [self._content(part) for part in result.content]
        if content and result.cache:
            self._mark(content[-1], result.cache)
        elif result.cache:
            self.drop_marker(result.cache)
        output: str | list[Json] = content or ""
        if len(content) == 1 and content[0].keys() == _BARE_TEXT:
            output = content[0]["text"]  # the one form that every compatible server takes
        return {"type": "function_call_output", "call_id": result.call_id, "output": output}

    def _content(self, part: Part) -> Json:
        if type(part) is Text:
            content = {"type": "input_text", "text": part.text}
        elif type(part) is Media:
            content = self._media(part)
        else:
            raise UncarriableError("reasoning or a tool call outside an assistant's turn")
        if part.cache:
            self._mark(content, part.cache)
        return content

    def _media(self, media: Media) -> Json:
        if media.kind == "image":
            detail = media.detail or "auto"
            return {"type": "input_image", "image_url": media_url(media), "detail": detail}
        if media.kind == "audio":
            return {"type": "input_audio", "audio_url": media_url(media)}
        if media.kind == "video":
            raise UncarriableError("a video")
        if media.url:
            return {"type": "input_file", "file_url": media.url}
        name = file_name(media, self._changes)
        return {"type": "input_file", "filename": name, "file_data": media_url(media)}

    def _mark(self, content: Json, marker: CacheMarker) -> None:
        if not self._takes_breakpoints:
            self.drop_marker(marker)
            return
        content["prompt_cache_breakpoint"] = marked = {"mode": "explicit"}
        if marker.ttl in _LIFETIMES:
            marked["ttl"] = marker.ttl
        elif marker.ttl:
            self._changes.weakened("cache markers", "they get the provider's usual lifetime")
