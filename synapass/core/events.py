"""The neutral form of an answer, whole or as it streams.

A stream is one `Start`, then for each part in turn a `PartStart`, any `Delta`s and a `PartEnd`,
then one `Finish`. Parts never interleave, so no event needs an index.
"""

from collections.abc import Iterable
from typing import Literal, final

from msgspec import Struct, structs

from synapass.core.conversation import (
    Citation,
    Media,
    Opaque,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
)
from synapass.core.usage import Usage

AnswerPart = Text | Reasoning | Refusal | ToolCall | Media
StopReason = Literal[
    "stop",
    "stop_sequence",
    "tool_calls",
    "length",
    "context_window",
    "content_filter",
    "refusal",
    "pause",
]


class Start(Struct):
    id: str = ""
    model: str = ""
    usage: Usage | None = None  # where the provider counts the prompt up front


class PartStart(Struct):
    part: AnswerPart  # with empty text or arguments; media and redacted reasoning come whole


@final
class Delta(Struct, gc=False):
    text: str  # more of the open part's text or arguments


class PartEnd(Struct):
    opaque: Opaque | None = None  # the signature of a reasoning part
    citations: tuple[Citation, ...] = ()


class Finish(Struct):
    reason: StopReason
    usage: Usage | None = None
    stop_sequence: str | None = None


Event = Start | PartStart | Delta | PartEnd | Finish


class Answer(Struct, kw_only=True):
    id: str = ""
    model: str = ""
    parts: list[AnswerPart] = []
    reason: StopReason = "stop"
    usage: Usage | None = None
    stop_sequence: str | None = None


def completed(part: AnswerPart, text: str, end: PartEnd) -> AnswerPart:
    """The whole of a part, given how it started, its joined deltas and how it ended."""
    match part:
        case Text():
            return structs.replace(part, text=text, citations=end.citations)
        case Reasoning():
            return structs.replace(part, text=text, opaque=end.opaque or part.opaque)
        case ToolCall():
            return structs.replace(part, arguments=text)
        case Refusal():
            return Refusal(text)
    return part


def assemble(events: Iterable[Event]) -> Answer:
    """The answer that a stream adds up to."""
    answer = Answer()
    deltas: list[str] = []
    for event in events:
        match event:
            case Start():
                answer.id, answer.model, answer.usage = event.id, event.model, event.usage
            case PartStart():
                answer.parts.append(event.part)
                deltas = []
            case Delta():
                deltas.append(event.text)
            case PartEnd():
                answer.parts[-1] = completed(answer.parts[-1], "".join(deltas), event)
            case Finish():
                answer.reason, answer.stop_sequence = event.reason, event.stop_sequence
                answer.usage = event.usage or answer.usage
    return answer
