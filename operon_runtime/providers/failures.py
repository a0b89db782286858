"""From whatever an SDK raises to a `ProviderError` that says what to do next."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from .base import ProviderError

_UNSENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ClientConnectorError"}
_LATE = {"TimeoutError", "TimeoutException", "APITimeoutError"}
_BROKEN = {"TransportError", "DecodingError", "APIConnectionError", "ClientError", "OSError"}
_GARBLED = {"JSONDecodeError", "UnknownApiResponseError", "ValidationError", "UnicodeDecodeError"}
# Turned away before any work was done. After another server error, work may have been billed.
_BUSY = {429: "hit a rate limit", 503: "is overloaded", 529: "is overloaded"}


def explain(
    error: Exception, who: str, key_hint: str, timeout: float, began: bool
) -> ProviderError:
    """Classify `error`. `began` says whether part of a reply had already arrived."""
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    *_, root = _causes(error)
    said = str(getattr(error, "message", None) or error)
    if "APIError" in kinds and "APIConnectionError" not in kinds:
        response = getattr(error, "response", None)
        # An error inside a stream has a code of its own, but no failed response around it.
        sent = getattr(response, "status_code", None) or getattr(response, "status", None)
        if not began and isinstance(status, int) and status >= 300 and sent == status:
            return _refusal(status, said, _wait(error), who, key_hint)
        return ProviderError(f"{who} failed while replying: {said}", retry=True)
    if kinds & _UNSENT:
        return ProviderError(f"Cannot connect to {who}: {root}", retry=True, billed=False)
    if kinds & _LATE:
        return ProviderError(f"{who} timed out: no whole reply in {timeout:g} s", retry=True)
    if kinds & _BROKEN:
        return ProviderError(f"The connection to {who} broke: {root!r}", retry=True)
    if "RecursionError" in kinds:
        return ProviderError(f"{who} sent JSON that nests too deeply to read", retry=True)
    if kinds & _GARBLED:
        return garbled(who, said)
    return ProviderError(f"The request to {who} failed: {type(error).__name__}: {said}")


def garbled(who: str, found: object) -> ProviderError:
    """The error for a successful response that holds no reply, such as a proxy's web page."""
    return ProviderError(
        f"{who} sent something that is not a model's reply (is base_url right?): {found}",
        retry=True,
    )


def _refusal(status: int, said: str, wait: float | None, who: str, key_hint: str) -> ProviderError:
    retry = status in (408, 409, 429) or status >= 500
    what = _BUSY.get(status, "failed" if retry else "rejected the request")
    if status == 429 and "insufficient_quota" in said:
        what, retry = "has no credit left", False
    elif status in (401, 403) or "API key not valid" in said:
        what = f"refused the key; check {key_hint}"
    elif status == 404:
        what = "was not found; check the model's name, and base_url if it is set"
    billed = status == 408 or (status >= 500 and status not in _BUSY)
    return ProviderError(
        f"{who} {what} (HTTP {status}): {said}", retry=retry, wait=wait, billed=billed
    )


def _wait(error: Any) -> float | None:
    """The seconds asked for by Retry-After, or by the RetryInfo in one of Google's errors."""
    headers = error.response.headers
    delay = re.search(r"'retryDelay': '([\d.]+)s'", str(getattr(error, "details", "")))
    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(delay[1] if delay else ""),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):  # type: ignore[no-untyped-call]
                return max(seconds, 0.0)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__
