"""The front page, signing in and out, and the files that every page needs."""

import re
from collections.abc import Callable
from urllib.parse import quote

from starlette.responses import Response

from backprop.errors import InvalidArgument, NotFound, Unauthenticated
from backpropd.core.access import Role
from backpropd.dashboard import assets, session
from backpropd.dashboard.page import Visit, go_to

_OWN_PATH = re.compile(r"/(?:[A-Za-z][!-~]*)?")
_SIGN_IN_BYTES = 4096


async def home(visit: Visit) -> Response:
    return go_to("/jobs" if visit.role >= Role.TRAIN else "/models")


async def not_found(visit: Visit) -> Response:
    """An unknown path among the dashboard's gets an HTML error, and not the API's JSON."""
    path = quote(visit.request.scope["path"])
    if path.endswith("/"):
        return go_to(_own_path(f"{path.rstrip('/')}?{visit.request.url.query}".removesuffix("?")))
    raise NotFound("there is no such page")


async def ask_for_token(visit: Visit) -> Response:
    wanted = _own_path(visit.request.query_params.get("next", ""))
    return go_to(wanted) if visit.role else await visit.show("sign_in.html", wanted=wanted)


async def sign_in(visit: Visit) -> Response:
    length = visit.request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > _SIGN_IN_BYTES:  # anyone may send this form
        raise InvalidArgument("that is too long to be a token", "token")
    access = visit.service.access
    form = await visit.read_form(["token", "next"])
    token = form.get("token", "").strip()
    wanted = _own_path(form.get("next", ""))
    visit.show_errors_in("sign_in.html", wanted=wanted)
    if not access.identify(token).role:
        raise Unauthenticated("the token is not known to this server", "token")
    response = go_to(wanted)
    if not access.open:
        session.begin(visit.request, response, access, token)
    return response


async def sign_out(visit: Visit) -> Response:
    response = go_to("/sign-in")
    session.end(visit.request, response, visit.service.access)
    return response


async def static_file(visit: Visit) -> Response:
    request = visit.request
    name = request.path_params["name"]
    if name not in assets.MEDIA_TYPES:
        raise NotFound(f"no file named {name[:80]!r}", "name")
    # During an upgrade, a replica may be asked for another's release of the file. That must not be kept.
    is_current = request.query_params.get("v") == await visit.work(assets.fingerprint, name)
    headers = {
        "cache-control": "public, max-age=31536000, immutable" if is_current else "no-cache",
        "vary": "accept-encoding",
    }
    read: Callable[[str], bytes] = assets.content
    if "gzip" in request.headers.get("accept-encoding", ""):
        read = assets.compressed
        headers["content-encoding"] = "gzip"
    return Response(await visit.work(read, name), headers=headers, media_type=assets.MEDIA_TYPES[name])


def _own_path(path: str) -> str:
    """Never `//host` or the like, which would send the visitor elsewhere."""
    return path if _OWN_PATH.fullmatch(path) else "/"
