"""A neutral answer as a Messages client expects it, whole or as a stream."""

from msgspec import Raw

from synapass.core.changes import Changes
from synapass.core.codec import encode
from synapass.core.conversation import Citation, Media, Reasoning, Text, ToolCall
from synapass.core.events import (
    Answer,
    AnswerPart,
    Finish,
    PartEnd,
    Start,
    StopReason,
)
from synapass.core.usage import NO_USAGE, Usage
from synapass.protocols.codecs import EventWriter
from synapass.protocols.common import Json
from synapass.protocols.messages.blocks import media_block, thinking_block
from synapass.protocols.messages.frames import MESSAGE_STOP
from synapass.protocols.messages.usage import encode_usage
from synapass.protocols.sse import frame
from synapass.protocols.tools import arguments_object

_STOP_REASONS: dict[StopReason, str] = {
    "stop": "end_turn",
    "stop_sequence": "stop_sequence",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "context_window": "model_context_window_exceeded",
    "content_filter": "refusal",
    "refusal": "refusal",
    "pause": "pause_turn",
}
_DELTA_FIELDS = {
    "text": b'"text_delta","text"',
    "thinking": b'"thinking_delta","thinking"',
    "tool_use": b'"input_json_delta","partial_json"',
}


def encode_message(answer: Answer, changes: Changes) -> bytes:
    content = []
    for part in answer.parts:
        block = _block(part)
        if isinstance(part, ToolCall):
            block["input"] = arguments_object(part, changes)
        if not _is_empty(block):
            content.append(block)
    called = any(isinstance(part, ToolCall) for part in answer.parts)
    ending = _ending(answer.reason, answer.stop_sequence, called)
    return encode(_message(answer.id, answer.model, answer.usage) | {"content": content} | ending)


class MessageWriter(EventWriter):
    """Opens a text or thinking block only once there is something to put in it."""

    def __init__(self, block: bytes) -> None:
        self._first_block = block
        self._index = -1
        self._unopened: Json | None = None
        self._delta_start = b""
        self._called = False
        self._is_thinking = False
        self._finish = Finish("stop")

    def start(self, start: Start) -> bytes:
        message = _message(start.id, start.model, start.usage)
        return _frame("message_start", message=message, synapass=Raw(self._first_block))

    def start_part(self, part: AnswerPart) -> bytes:
        self._called |= isinstance(part, ToolCall)
        self._unopened = _block(part)
        self._is_thinking = self._unopened["type"] == "thinking"
        return b"" if _is_empty(self._unopened) else self._open()

    def delta(self, text: str) -> bytes:
        if self._unopened is not None:
            return self._open() + self.delta(text)
        return self._delta_start + encode(text) + b"}}\n\n"

    def finish(self, finish: Finish) -> bytes:
        self._finish = finish
        return b""

    def closing(self, block: bytes) -> bytes:
        finish = self._finish
        ending = _ending(finish.reason, finish.stop_sequence, self._called)
        usage = encode_usage(finish.usage or NO_USAGE)
        last = _frame("message_delta", delta=ending, usage=usage, synapass=Raw(block))
        return last + MESSAGE_STOP

    def _open(self) -> bytes:
        block, self._unopened = self._unopened or {}, None
        self._index += 1
        self._delta_start = (
            b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,'
            b'"delta":{"type":%b:' % (self._index, _DELTA_FIELDS.get(block["type"], b""))
        )
        return _frame("content_block_start", index=self._index, content_block=block)

    def end_part(self, end: PartEnd) -> bytes:
        deltas: list[Json] = [
            {"type": "citations_delta", "citation": _citation(one)} for one in end.citations
        ]
        if end.opaque and self._is_thinking:
            deltas.append({"type": "signature_delta", "signature": end.opaque.sealed()})
        if self._unopened and not deltas:
            return b""
        output = [self._open()] if self._unopened else []
        output += [_frame("content_block_delta", index=self._index, delta=one) for one in deltas]
        return b"".join((*output, _frame("content_block_stop", index=self._index)))


def _frame(event: str, **fields: object) -> bytes:
    return frame(encode({"type": event, **fields}), event.encode())


def _message(message_id: str, model: str, usage: Usage | None) -> Json:
    return {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": encode_usage(usage or NO_USAGE),
    }


def _ending(reason: StopReason, sequence: str | None, called: bool) -> Json:
    # Messages clients run tools only on `tool_use`, and some providers end a call with "stop".
    name = _STOP_REASONS["tool_calls" if called and reason == "stop" else reason]
    return {"stop_reason": name, "stop_sequence": sequence}


def _block(part: AnswerPart) -> Json:
    match part:
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
        case Reasoning():
            signature = part.opaque.sealed() if part.opaque else ""
            return thinking_block(part.text, signature, part.redacted)
        case Media():
            return media_block(part)
        case Text(citations=citations) if citations:
            return {"type": "text", "text": part.text, "citations": [*map(_citation, citations)]}
    return {"type": "text", "text": part.text}


def _is_empty(block: Json) -> bool:
    """Anthropic would refuse such a block when the client sent it back."""
    return not any(value for name, value in block.items() if name != "type")


def _citation(citation: Citation) -> Json:
    return {
        "type": "web_search_result_location",
        "url": citation.url,
        "title": citation.title,
        "cited_text": "",
        "encrypted_index": "",
    }
