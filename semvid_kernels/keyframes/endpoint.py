"""A client for an OpenAI-compatible chat endpoint that the user names."""

import base64
import http.client
import io
import json
import math
import time
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

MAX_REPLY_BYTES = 8 << 20
LONGEST_WAIT = 30.0  # seconds between two tries, whatever the server asks for
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class EndpointError(RuntimeError):
    """The endpoint could not be reached, refused the request, or replied with something else."""


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int | None  # as the server counted them, if it did


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the key on to wherever a redirect points."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


@dataclass(frozen=True)
class Endpoint:
    """`url` is the API's base, such as `http://127.0.0.1:8000/v1`.

    A try ends after `timeout` seconds. Time-outs, lost connections and statuses that may pass
    are tried `retries` more times, first after `backoff` seconds and then twice as long each time.
    """

    url: str
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 120.0
    retries: int = 2
    backoff: float = 1.0

    def __post_init__(self) -> None:
        # These messages quote neither the key nor the URL, which may hold one.
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or not _is_token(self.url):
            raise ValueError("the endpoint must be a URL that starts with http:// or https://")
        if "@" in parts.netloc:
            raise ValueError("the endpoint's URL must not hold a user or password: give a key")
        if parts.port == 0:  # reading the port also checks it
            raise ValueError("the endpoint's port must not be 0")
        object.__setattr__(self, "key", (self.key or "").strip() or None)
        if self.key and not _is_token(self.key):
            raise ValueError("the endpoint's key holds a space, a line break or a non-ASCII sign")
        if not (0 < self.timeout < math.inf and self.retries >= 0 and self.backoff >= 0):
            raise ValueError("timeout must be above 0, and retries and backoff at least 0")

    def complete(self, prompt: str, max_new_tokens: int = 128) -> str:
        """Answer a text-only prompt."""
        return self._chat(prompt, max_new_tokens).text

    def ask(self, frames: Any, times: Any, prompt: str, max_new_tokens: int = 128) -> Reply:
        """Answer a prompt about uint8 RGB frames, each sent as a JPEG after its time."""
        content: list[dict[str, Any]] = []
        for frame, seconds in zip(frames, times, strict=True):
            content.append({"type": "text", "text": f"Frame at {seconds:.1f} s:"})
            content.append({"type": "image_url", "image_url": {"url": _data_url(frame)}})
        return self._chat([*content, {"type": "text", "text": prompt}], max_new_tokens)

    def _chat(self, content: Any, max_new_tokens: int) -> Reply:
        request = {
            "model": self.model,
            "messages": [{"role": "user", "content": content}],
            "max_tokens": max_new_tokens,
            "temperature": 0,
        }
        body = self._post(json.dumps(request).encode())
        try:
            reply = json.loads(body)
            text = reply["choices"][0]["message"]["content"].strip()
            tokens = (reply.get("usage") or {}).get("prompt_tokens")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._error(f"sent no chat completion: {self._excerpt(body)}") from None
        return Reply(text, tokens if type(tokens) is int else None)

    def _post(self, payload: bytes) -> bytes:
        for attempt in range(self.retries + 1):
            wait = self.backoff * 2**attempt
            try:
                status, headers, body = self._send(payload)
            except (OSError, http.client.HTTPException) as error:
                problem = f"did not answer: {self._excerpt(str(error).encode())}"
            else:
                if status == 200:
                    return body
                if 300 <= status < 400:
                    target = self._excerpt(headers.get("Location", "").encode())
                    raise self._error(f"redirects to {target}; redirects are not followed")
                problem = f"answered with status {status}: {self._excerpt(body)}"
                if status not in _PASSING_STATUSES:
                    raise self._error(problem)
                if (asked := headers.get("Retry-After", "")).isdecimal():
                    wait = float(asked)
            if attempt < self.retries:
                time.sleep(min(wait, LONGEST_WAIT))
        raise self._error(f"{problem} (tries: {self.retries + 1})")

    def _send(self, payload: bytes) -> tuple[int, Any, bytes]:
        parts = urlsplit(self.url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        request = urllib.request.Request(parts._replace(path=path).geturl(), payload)
        request.add_header("Content-Type", "application/json")
        if self.key:
            request.add_unredirected_header("Authorization", f"Bearer {self.key}")

        deadline = time.monotonic() + self.timeout
        try:
            response = urllib.request.build_opener(_NoRedirects).open(request, timeout=self.timeout)
        except urllib.error.HTTPError as refusal:
            response = refusal
        body = bytearray()
        with response:
            while chunk := response.read1(1 << 16):  # the socket's time-out is for one read only
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise self._error(f"sent more than {MAX_REPLY_BYTES >> 20} MB")
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
        if response.length:  # what Content-Length promised and never came
            raise ConnectionError("the reply broke off")
        return response.status, response.headers, bytes(body)

    def _excerpt(self, body: bytes) -> str:
        """The start of what a server said, without the key, which servers quote on rejecting it."""
        text = body.decode(errors="replace")
        if self.key:
            escaped = json.dumps(self.key)[1:-1]
            for form in {self.key, escaped, escaped.replace("/", "\\/")}:
                text = text.replace(form, "[key]")
        return repr(" ".join(text.split())[:300])

    def _error(self, problem: str) -> EndpointError:
        return EndpointError(f"the endpoint at {urlsplit(self.url).netloc} {problem}")


def _is_token(text: str) -> bool:
    return all("!" <= sign <= "~" for sign in text)


def _data_url(frame: Any) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(np.asarray(frame)).save(jpeg, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
