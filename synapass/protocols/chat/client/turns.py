"""Reading Chat messages as turns."""

from typing import Any, Literal, TypeVar

import msgspec

from synapass.core.conversation import (
    Media,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from synapass.core.errors import UncarriableError, invalid, missing
from synapass.protocols.chat.client.shapes import (
    File,
    FunctionCall,
    Message,
    Piece,
    cache_marker,
)
from synapass.protocols.common import audio_type, file_media, media_from_url
from synapass.protocols.tools import custom_arguments

T = TypeVar("T")

_LINKED: dict[str, Literal["image", "audio", "video", "document"]] = {
    "image_url": "image",
    "video_url": "video",
    "audio_url": "audio",
    "document_url": "document",
}


def decode_turns(messages: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    legacy_id: str | None = None  # legacy calls have no ids, so their position stands in
    follows_result = False
    for number, message in enumerate(messages):
        path = f"messages[{number}]"
        role, written = message.role, message.content
        content: list[Part]
        if isinstance(written, str):
            content = [Text(written)] if written else []
        else:
            content = _parts(written, path) if written else []
        if role == "assistant":
            legacy_id = f"call_{number}" if message.function_call else None
            _add_answer(content, message, legacy_id, path)
        elif role == "function" and legacy_id is None:
            raise invalid(f"{path}: no `function_call` comes before this result", path)
        elif type(written) is list and not all(type(part) in (Text, Media) for part in content):
            raise invalid(f"{path}.content: only an assistant reasons or refuses", path)
        if role == "tool" or role == "function":
            call_id = message.tool_call_id if role == "tool" else legacy_id
            if call_id is None:
                raise missing(f"{path}.tool_call_id")
            result = _result(message, call_id, content)
            if follows_result:
                turns[-1].parts.append(result)
            else:
                turns.append(Turn("user", [result]))
            follows_result = True
        else:
            if message.cache_control:
                _mark(content, message)
            turns.append(Turn(role, content, message.name))
            follows_result = False
    return turns


def _required(value: T | None, path: str) -> T:
    if value is None:
        raise missing(path)
    return value


def _mark(parts: list[Part], message: Message) -> None:
    """A marker on a whole message belongs to its last part."""
    if parts and isinstance(parts[-1], (Text, Media, ToolCall)):
        parts[-1].cache = cache_marker(message.cache_control)


def _result(message: Message, call_id: str, content: list[Any]) -> ToolResult:
    """`content` is known to be text and media."""
    result = ToolResult(call_id, content)
    if content and content[-1].cache:  # the end of the content is the end of the result
        result.cache, content[-1].cache = content[-1].cache, None
    elif message.cache_control:
        result.cache = cache_marker(message.cache_control)
    return result


def _add_answer(parts: list[Part], message: Message, legacy_id: str | None, path: str) -> None:
    """Add what an assistant's message holds beside its content."""
    if message.audio and message.audio.get("id"):
        raise UncarriableError(f"an earlier audio answer ({path}.audio)")
    if thought := message.reasoning_content or message.reasoning:
        parts.insert(0, Reasoning(thought))
    if message.images:
        for number, image in enumerate(message.images):
            parts.append(_part(image, f"{path}.images[{number}]"))
    if message.refusal:
        parts.append(Refusal(message.refusal))
    if legacy_id and message.function_call and message.function_call.name:
        parts.append(_function_call(legacy_id, message.function_call))
    for number, call in enumerate(message.tool_calls or ()):
        if call.type == "custom" and call.custom:
            decoded = ToolCall(call.id, call.custom.name, custom_arguments(call.custom.input))
        elif call.type != "custom" and call.function:
            decoded = _function_call(call.id, call.function)
        else:
            field = "custom" if call.type == "custom" else "function"
            raise missing(f"{path}.tool_calls[{number}].{field}")
        if call.cache_control:
            decoded.cache = cache_marker(call.cache_control)
        parts.append(decoded)


def _function_call(call_id: str, function: FunctionCall) -> ToolCall:
    arguments = function.arguments or ""
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return ToolCall(call_id, function.name, arguments)


def _parts(pieces: list[Piece], path: str) -> list[Part]:
    return [
        _part(piece, f"{path}.content[{number}]")
        for number, piece in enumerate(pieces)
        if piece.type != "text" or piece.text != ""
    ]


def _part(piece: Piece, path: str) -> Part:
    part: Text | Media
    field = f"{path}.{piece.type}"
    match piece.type:
        case "text":
            part = Text(_required(piece.text, field))
        case "refusal":
            return Refusal(_required(piece.refusal, field))
        case "thinking":
            thought = _required(piece.thinking, field)
            if isinstance(thought, list):
                thought = "".join(inner.text or "" for inner in thought)
            return Reasoning(thought)
        case "input_audio":
            audio = _required(piece.input_audio, field)
            part = Media(kind="audio", media_type=audio_type(audio.format), data=audio.data)
        case "file":
            part = _file(_required(piece.file, field), field)
        case linked if linked in _LINKED:
            link = _required(getattr(piece, linked), field)
            url, detail = (link, None) if isinstance(link, str) else (link.url, link.detail)
            part = media_from_url(_LINKED[linked], url)
            part.name, part.detail = piece.document_name, None if detail == "auto" else detail
        case other:
            raise UncarriableError(f"a content part of type `{other[:50]}` ({path})")
    part.cache = cache_marker(piece.cache_control or piece.prompt_cache_breakpoint)
    return part


def _file(file: File, path: str) -> Media:
    if file.file_id and not file.file_data:
        raise UncarriableError(f"a file that another provider stores ({path}.file_id)")
    return file_media(_required(file.file_data, f"{path}.file_data"), file.filename)
