"""The sign-in cookie: the visitor's token, encrypted under the hash that the tokens file holds for it.

So any replica can open it, and none can once the token is revoked. It cannot be made from the file alone.
Browsers also send it to every other port of the host, where it does not give the token away.
"""

import base64
import hashlib
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response

from backpropd.core.access import Access, digest_of

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SECONDS = 7 * 24 * 3600

_NAME = re.compile(r"backprop_session_[0-9a-f]{8}")
_MAX_COOKIES = 16


def seal(token: str, expiry: int) -> str:
    return _cipher(digest_of(token)).encrypt_at_time(token.encode(), expiry - SECONDS).decode()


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
    return {name: token for name, value in ours[-_MAX_COOKIES:] if (token := _open(value, access))}


def _open(value: str, access: Access) -> str:
    from cryptography.fernet import InvalidToken

    for digest in access.digests():
        with suppress(InvalidToken, ValueError):
            token = _cipher(digest).decrypt(value, ttl=SECONDS).decode()
            if digest_of(token) == digest:
                return token
    return ""


def _cipher(digest: str) -> "Fernet":
    from cryptography.fernet import Fernet  # a server without tokens never needs it

    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(digest)))
