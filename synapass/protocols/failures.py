"""Classifying a provider's error by its body as well as its status."""

import math
import re
import string
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from synapass.core.errors import Cause, Code, UpstreamError

_MESSAGE_CHARS = 2000
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/="
# Where Pydantic, and so vLLM, starts to quote the request. A prompt may hold any of the signs.
_ECHO = re.compile(r"'input': |input_value=")


def _any_of(*signs: str) -> re.Pattern[str]:
    return re.compile("|".join(signs), re.IGNORECASE)


# These are matched against an error's type, code and message together.
_OVERFLOW = _any_of(
    r"context_length_exceeded|too_many_prompt_tokens|exceed_context_size_error",
    r"(prompt|input) (is )?too long|maximum (context|prompt) length|input tokens exceeded",
    r"exceeds? the (maximum number of tokens|context window)|exceeds? context limit",
    r"exceeds the (available )?context (length|size)|too many input tokens",
    r"prompt is longer than the context",
)
_CREDENTIAL = _any_of(
    r"invalid_api_key|api_key_invalid|authentication_error|(incorrect|invalid) api key"
)
_QUOTA = _any_of(
    r"insufficient_quota|billing_error|credit balance is too low|insufficient (balance|credits)"
)
_FILTERED = _any_of(r"content_filter|content_policy_violation|content management policy")
_NO_SUCH_MODEL = _any_of(
    r"model_not_found|invalid_model|model identifier is invalid|not a valid model",
    r"model .{0,200}(does not exist|not found)|model not exist",
)
# An error inside a stream has no status of its own, but its type implies one.
_IMPLIED_STATUS = (
    (_any_of(r"rate_limit|throttl|resource_exhausted"), 429),
    (_any_of(r"invalid_request|invalid_argument|invalid_prompt|validation"), 400),
)


def classify(
    status: int | None, body: bytes, headers: Mapping[str, str] | None = None
) -> UpstreamError:
    """Classify an error response, or with no status an error inside a 200 answer."""
    details = _details(body)
    message = str(details.get("message") or f"the provider answered {status or 'with an error'}")
    message = _shortened(message, _MESSAGE_CHARS)
    labels = " ".join(str(details.get(key, "")) for key in ("type", "code", "status", "reason"))
    text = f"{labels} {_ECHO.split(message)[0]}"
    code, cause = _judge(status or _implied_status(details, labels), text)
    if cause is Cause.LANE and (status == 401 or _CREDENTIAL.search(text)):
        # The provider's own words often quote part of the key.
        message = "the provider rejected the gateway's credential"
    param = details.get("param")
    return UpstreamError(
        code,
        message,
        cause,
        param=_shortened(param, 200) if isinstance(param, str) else None,
        retry_after=retry_after(headers) if headers else None,
        upstream_status=status,
        # OpenAI's and Anthropic's SDKs obey `true` as well, but that could bill a call twice.
        forbids_retry=headers is not None and headers.get("x-should-retry") == "false",
    )


def _judge(status: int, text: str) -> tuple[Code, Cause]:
    if _OVERFLOW.search(text):
        return Code.CONTEXT_LENGTH_EXCEEDED, Cause.REQUEST
    if status == 402 or _QUOTA.search(text):
        return Code.QUOTA_EXCEEDED, Cause.LANE
    if _FILTERED.search(text):
        return Code.CONTENT_FILTERED, Cause.REQUEST
    if status == 429:
        return Code.RATE_LIMITED, Cause.PASSING
    if status == 404 or (status == 400 and _NO_SUCH_MODEL.search(text)):
        return Code.NOT_FOUND, Cause.LANE
    if status in (401, 403, 405, 407) or status < 400 or _CREDENTIAL.search(text):
        return Code.UPSTREAM_ERROR, Cause.LANE
    if status == 413:
        return Code.REQUEST_TOO_LARGE, Cause.REQUEST
    if status == 501:  # llama.cpp, for a route that it was started without
        return Code.NOT_IMPLEMENTED, Cause.REQUEST
    if status == 408:
        return Code.TIMEOUT, Cause.PASSING
    if status in (504, 524):  # a proxy gave up waiting, and the model may have run on
        return Code.TIMEOUT, Cause.CUT_SHORT
    if status < 500 and status not in (409, 424, 498):
        return Code.INVALID_REQUEST, Cause.REQUEST
    return Code.UPSTREAM_ERROR, Cause.PASSING


def _shortened(text: str, most: int) -> str:
    """Never cut within a word: it may be a key, and half of one would escape redaction."""
    return text if len(text) <= most else text[:most].rstrip(_KEY_CHARACTERS) + "…"


def _details(body: bytes) -> dict[str, Any]:
    """The innermost error object, whichever way this vendor nests it."""
    try:
        found = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return {"message": _shortened(" ".join(body[:4000].decode(errors="replace").split()), 300)}
    if isinstance(found, list) and found:
        found = found[0]
    while isinstance(found, dict):
        inner = found.get("error") or found.get("detail")
        if isinstance(inner, dict):
            found = inner
            continue
        message = found.get("message") or found.get("Message") or inner
        if isinstance(message, dict | list):
            message = _without_input(message)
        # OpenRouter says only "Provider returned error", and puts the reason here.
        if isinstance(metadata := found.get("metadata"), dict) and metadata.get("raw"):
            message = f"{message}: {metadata['raw']}"
        return found | {"message": message}
    return {"message": found} if isinstance(found, str) else {}


def _without_input(problems: dict[str, Any] | list[Any]) -> str:
    """Pydantic servers list their problems, each with a copy of the prompt that caused it."""
    listed = problems.get("detail") if isinstance(problems, dict) else problems
    return "; ".join(
        f"{problem.get('loc', '')} {problem.get('msg', '')}".strip()
        for problem in (listed if isinstance(listed, list) else ())
        if isinstance(problem, dict)
    )


def _implied_status(details: dict[str, Any], labels: str) -> int:
    for key in ("status_code", "code"):
        if re.fullmatch("[45][0-9][0-9]", status := str(details.get(key))):  # text, at Azure
            return int(status)
    return next((status for signs, status in _IMPLIED_STATUS if signs.search(labels)), 500)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a provider asks for, in seconds, and at most a day."""
    waits = []
    with suppress(KeyError, ValueError):
        waits.append(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        waits.append(float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        waits.append(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    # Azure has sent `retry-after-ms: 0` beside `retry-after: 1`.
    return next((min(wait, 86_400) for wait in waits if 0 < wait < math.inf), None)
