"""What a request must pass before it reaches a route."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Awaitable
from functools import lru_cache

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ordrec_cli.server.limits import MAX_BODY_BYTES

HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
BODY = "ordrec.body"  # the key of the whole body, in the scope of a request that has passed
TOO_LARGE = 413, f"A body has at most {MAX_BODY_BYTES:,} bytes. Send it in parts."


def is_loopback(host: str) -> bool:
    """No name is looked up, since its owner could point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    host, colon, port = header.decode("latin-1").rpartition(":")
    return is_loopback((host if port.isdecimal() else host + colon + port).strip("[]"))


def _offered_key(authorization: bytes) -> bytes:
    """A browser cannot open the page with a bearer token, so it gives the key as a password."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""


class Guard:
    """Checks the caller and the body's type and size, and adds `HEADERS` to every reply."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self.app = app
        # Digests have one length, so that the time of a comparison does not give the key's away.
        self.digest = None if key is None else hashlib.sha256(key.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            return send(message)

        refusal, body, more = self._refusal(scope), bytearray(), True
        while more and not refusal:  # a chunked body states no length
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            refusal = TOO_LARGE if len(body) > MAX_BODY_BYTES else None
        if refusal:
            return await _refused(*refusal)(scope, receive, send_with_headers)
        scope[BODY] = bytes(body)
        unread = [{"type": "http.request", "body": scope[BODY]}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, receive_again, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"").lower(), headers.get(b"origin")
        if origin is not None and origin.lower() not in (b"http://" + host, b"https://" + host):
            return 403, "A web page from another origin may not use this server."
        if self.digest is None:
            # A page can point its own name at this machine, and is then of the same origin.
            if not _names_loopback(host):
                return 403, "Without a key, the Host must be localhost or a loopback address."
        elif scope["path"] != "/healthz":
            offered = hashlib.sha256(_offered_key(headers.get(b"authorization", b""))).digest()
            if not hmac.compare_digest(offered, self.digest):
                return 401, "Send the server's key, as the header 'Authorization: Bearer KEY'."
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return TOO_LARGE
        kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if scope["method"] in ("POST", "PATCH") and kind != b"application/json":
            return 415, "Send JSON, with the header 'Content-Type: application/json'."
        return None


def _refused(status: int, cause: str) -> JSONResponse:
    response = JSONResponse({"detail": cause}, status)
    if status == 401:
        for challenge in ("Bearer", 'Basic realm="ordrec", charset="UTF-8"'):
            response.headers.append("www-authenticate", challenge)
    return response
