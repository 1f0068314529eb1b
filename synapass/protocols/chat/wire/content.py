"""Writing text, media and cache markers as the content of a Chat message."""

from collections.abc import Sequence

from synapass.core.changes import Changes
from synapass.core.conversation import CacheMarker, Media, Text
from synapass.core.errors import UncarriableError
from synapass.protocols.chat.dialect import Dialect
from synapass.protocols.common import Json, document_text, file_name, media_url, without_none

_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav"}


def encode_content(
    parts: Sequence[Text | Media], dialect: Dialect, changes: Changes
) -> str | list[Json]:
    """A plain string wherever that loses nothing, because every server takes one."""
    if len(parts) == 1 and type(only := parts[0]) is Text and not (only.cache or only.citations):
        return only.text
    pieces = [
        _piece(part, dialect, changes) | cache_marker(part.cache, dialect, changes)
        for part in parts
        if type(part) is Media or part.text
    ]
    if len(pieces) == 1 and pieces[0].keys() == {"type", "text"}:
        return str(pieces[0]["text"])
    return pieces or ""


def cache_marker(marker: CacheMarker | None, dialect: Dialect, changes: Changes) -> Json:
    if not marker:
        return {}
    if dialect.cache_markers == "cache_control":
        ttl = marker.ttl if marker.ttl in ("5m", "1h") else None
        if ttl != marker.ttl:
            changes.weakened("cache lifetime", "this provider offers 5m and 1h")
        return {"cache_control": without_none(type="ephemeral", ttl=ttl)}
    if dialect.cache_markers == "prompt_cache_breakpoint":
        if marker.ttl not in (None, "5m", "30m"):
            changes.weakened("cache lifetime", "this provider promises 30m")
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    changes.dropped("cache markers", "this provider decides for itself what to cache")
    return {}


def _piece(part: Text | Media, dialect: Dialect, changes: Changes) -> Json:
    if type(part) is Text:
        if part.citations:
            changes.dropped("citations", "Chat has no place for them in earlier turns")
        return {"type": "text", "text": part.text}
    match part.kind:
        case "image":
            image = without_none(url=media_url(part), detail=part.detail)
            return {"type": "image_url", "image_url": image}
        case "video":
            return {"type": "video_url", "video_url": {"url": media_url(part)}}
        case "audio":
            if part.data is None:
                raise UncarriableError("audio given by URL")
            subtype = (part.media_type or "").partition("/")[2]
            audio = {"data": part.data, "format": _AUDIO_FORMATS.get(subtype, subtype)}
            return {"type": "input_audio", "input_audio": audio}
    return _document(part, dialect, changes)


def _document(document: Media, dialect: Dialect, changes: Changes) -> Json:
    if document.data is None and not dialect.document_urls:
        raise UncarriableError("a document given by URL")
    if text := document_text(document):
        changes.renamed("text documents", "sent as text, since Chat's files are PDFs")
        return {"type": "text", "text": f"{document.name}\n\n{text}" if document.name else text}
    url = media_url(document)
    if dialect.documents == "document_url":
        return without_none(type="document_url", document_url=url, document_name=document.name)
    return {"type": "file", "file": {"filename": file_name(document, changes), "file_data": url}}
