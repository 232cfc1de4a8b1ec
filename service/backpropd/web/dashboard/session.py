"""The sign-in cookie: the visitor's token, encrypted under the hash that the tokens file holds for it.

So any replica can open it, and none can once the token is revoked. It cannot be made from the file alone.
Browsers also send it to every other port of the host, where it does not give the token away.
"""

import hashlib
import hmac
import re
import secrets
import time

from starlette.requests import Request
from starlette.responses import Response

from backpropd.access import Access

SECONDS = 7 * 24 * 3600

_NAME = re.compile(r"backprop_session_[0-9a-f]{8}")
_VALUE = re.compile(r"(?P<label>(?P<expiry>[0-9]{1,12})\.[0-9a-f]{32})\.(?P<sealed>(?:[0-9a-f]{2}){1,2000})")
_MOST_COOKIES = 16


def seal(token: str, expiry: int) -> str:
    secret, label = token.encode(), f"{expiry}.{secrets.token_hex(16)}"
    return f"{label}.{_mask(secret, hashlib.sha256(secret).hexdigest(), label).hex()}"


def token_of(request: Request, access: Access) -> str:
    return next(iter(_sessions(request, access).values()), "")


def begin(request: Request, response: Response, access: Access, token: str) -> None:
    end(request, response, access)
    response.set_cookie(
        # Servers on other ports share this host's cookies, and must not overwrite each other's.
        f"backprop_session_{hashlib.sha256(request.headers.get('host', '').encode()).hexdigest()[:8]}",
        seal(token, int(time.time()) + SECONDS),
        max_age=SECONDS,
        httponly=True,
        samesite="strict",
        secure=request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:"),
    )


def end(request: Request, response: Response, access: Access) -> None:
    for name in _sessions(request, access):
        response.delete_cookie(name, httponly=True, samesite="strict")


def _sessions(request: Request, access: Access) -> dict[str, str]:
    """The token in each cookie that this server can open."""
    ours = [(name, value) for name, value in request.cookies.items() if _NAME.fullmatch(name)]
    return {name: token for name, value in ours[-_MOST_COOKIES:] if (token := _open(value, access))}


def _open(value: str, access: Access) -> str:
    cookie = _VALUE.fullmatch(value)
    if not cookie or int(cookie["expiry"]) < time.time():
        return ""
    access.role_of("")  # reads the file again, if that is due
    for digest, _ in access._roles:
        # After any change to the cookie, its expiry included, this no longer has the hash.
        token = _mask(bytes.fromhex(cookie["sealed"]), digest, cookie["label"])
        if hmac.compare_digest(hashlib.sha256(token).hexdigest(), digest):
            return token.decode()
    return ""


def _mask(data: bytes, key: str, label: str) -> bytes:
    stream = hashlib.shake_256(f"{key}.{label}".encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
