"""The sign-in cookie: the visitor's token, encrypted under the hash that the tokens file holds for it.

So any replica can open it, and none can once the token is revoked. It cannot be made from the file alone.
Browsers also send it to every other port of the host, where it does not give the token away.

A second cookie remembers the project that a token for the whole server has chosen. It grants nothing.
"""

import base64
import hashlib
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response

from backpropd.config.names import NAME_PATTERN
from backpropd.core.access import Access, digest_of

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SECONDS = 7 * 24 * 3600

_NAME = re.compile(r"backprop_session_[0-9a-f]{8}")
_MAX_COOKIES = 16
_HINT_LENGTH = 4


def seal(token: str, expiry: int) -> str:
    """It starts as the hash does, so that a server with many tokens need not try each."""
    digest = digest_of(token)
    sealed = _cipher(digest).encrypt_at_time(token.encode(), expiry - SECONDS).decode()
    return digest[:_HINT_LENGTH] + sealed


def token_of(request: Request, access: Access) -> str:
    return next(iter(_sessions(request, access).values()), "")


def begin(request: Request, response: Response, access: Access, token: str) -> None:
    end(request, response, access)
    _set_cookie(request, response, "session", seal(token, int(time.time()) + SECONDS))


def chosen_project(request: Request) -> str:
    name = request.cookies.get(_cookie_name(request, "project"), "")
    return name if re.fullmatch(NAME_PATTERN, name) else ""


def choose_project(request: Request, response: Response, project: str) -> None:
    _set_cookie(request, response, "project", project)


def end(request: Request, response: Response, access: Access) -> None:
    for name in _sessions(request, access):
        response.delete_cookie(name, httponly=True, samesite="strict")


def _cookie_name(request: Request, kind: str) -> str:
    """Servers on other ports share this host's cookies, and must not overwrite each other's."""
    return f"backprop_{kind}_{hashlib.sha256(request.headers.get('host', '').encode()).hexdigest()[:8]}"


def _set_cookie(request: Request, response: Response, kind: str, value: str) -> None:
    response.set_cookie(
        _cookie_name(request, kind),
        value,
        max_age=SECONDS,
        httponly=True,
        samesite="strict",
        secure=request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:"),
    )


def _sessions(request: Request, access: Access) -> dict[str, str]:
    """The token in each cookie that this server can open."""
    ours = [(name, value) for name, value in request.cookies.items() if _NAME.fullmatch(name)]
    return {name: token for name, value in ours[-_MAX_COOKIES:] if (token := _open(value, access))}


def _open(value: str, access: Access) -> str:
    from cryptography.fernet import InvalidToken

    hint, sealed = value[:_HINT_LENGTH], value[_HINT_LENGTH:]
    for digest in access.digests():
        if not digest.startswith(hint):
            continue
        with suppress(InvalidToken, ValueError):
            token = _cipher(digest).decrypt(sealed, ttl=SECONDS).decode()
            if digest_of(token) == digest:
                return token
    return ""


def _cipher(digest: str) -> "Fernet":
    from cryptography.fernet import Fernet  # a server without tokens never needs it

    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(digest)))
