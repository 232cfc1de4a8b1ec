"""What happens around every page: who is asking, from where, and how the answer is rendered."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import URL, QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from backprop.errors import BackpropError, InvalidArgument, NotFound, PermissionDenied, Unauthenticated
from backpropd.api.http.endpoint import HttpEndpoint, read_body
from backpropd.api.options import refuse_unknown
from backpropd.core.access import Role
from backpropd.core.context import RequestContext
from backpropd.core.service import Service
from backpropd.dashboard import session
from backpropd.dashboard.snippets import Snippets
from backpropd.processes.threads import ThreadPool

T = TypeVar("T")

HEADERS = {
    # Plotly writes style elements. They can load nothing from elsewhere, and no inline script runs.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_FIELDS_BESIDE_COLUMNS = 100


class Site:
    """What all pages share. They have threads of their own, so that no prediction queues behind one."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.work = ThreadPool("pages", 2)
        self.open_uploads = 0


class Visit:
    """One request for a page."""

    def __init__(self, site: Site, call: RequestContext, request: Request) -> None:
        self.site = site
        self.service = site.service
        self.work = site.work
        self.call = call
        self.request = request
        self.form = QueryParams()
        self._form_page: tuple[str, dict[str, Any]] | None = None

    @property
    def role(self) -> Role:
        return self.call.caller.role

    async def read_form(self, fields: Collection[str]) -> QueryParams:
        """Raises InvalidArgument for any field but these."""
        limits = self.call.limits
        body = await read_body(self.request, limits)
        limits.check("columns", body.count(b"&") - _FIELDS_BESIDE_COLUMNS, "columns in the form")
        self.form = await self.work(QueryParams, body)
        refuse_unknown(self.form, dict.fromkeys(fields), "the form")
        return self.form

    async def show(self, template: str, **values: Any) -> Response:
        page = _Rendered(self, template, values)
        await page.fill()
        return page

    def show_errors_in(self, template: str, **values: Any) -> None:
        """From here on an error is shown beside its field on this page, and what was typed is kept."""
        self._form_page = template, values

    def refusal(self, error: BackpropError) -> Response:
        template, values = self._form_page or ("error.html", {})
        return _Rendered(self, template, values | {"problem": error}, error.http_status)


PageHandler = Callable[[Visit], Awaitable[Response]]


class _Rendered(HTMLResponse):
    """A template, filled in off the event loop."""

    def __init__(self, visit: Visit, template: str, values: dict[str, Any], status: int = 200) -> None:
        super().__init__(status_code=status, headers=HEADERS)
        self._visit = visit
        self._template = template
        self._values = values

    async def fill(self) -> None:
        self.body = await self._visit.work(self._render)
        self.headers["content-length"] = str(len(self.body))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.body:
            await self.fill()
        await super().__call__(scope, receive, send)

    def _render(self) -> bytes:
        from backpropd.dashboard.rendering import render  # slow to import

        visit = self._visit
        service = visit.service
        common = {
            "problem": None,
            "role": visit.role,
            "project": visit.call.project,
            "form": visit.form,
            "query": visit.request.query_params,
            "has_tokens": not service.access.open,
            "limits": visit.call.limits,
            "snippets": Snippets(service, visit.request, visit.call.project),
        }
        return render(self._template, common | self._values).encode(errors="replace")


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


async def if_present(lookup: Awaitable[T]) -> T | None:
    """The result of a lookup, or None if the thing has been deleted or its name is not valid."""
    with suppress(NotFound, InvalidArgument):
        return await lookup
    return None


class Page(HttpEndpoint):
    """A route of the dashboard. Only the dashboard's own pages may ask for an action."""

    def __init__(
        self, site: Site, role: Role, handle: PageHandler, query: Collection[str] | None, *, is_action: bool
    ) -> None:
        super().__init__(
            site.service,
            f"dashboard.{handle.__name__}",
            role,
            self._answer,
            None if query is None else [*query, "project"],
            is_quiet=not is_action,  # an open page asks every second, which is too often to log
            is_live_traffic=False,
        )
        self._site = site
        self._handle_visit = handle
        self._is_action = is_action

    def admit(self, call: RequestContext, request: Request) -> None:
        super().admit(call, request)
        if self._is_action:
            _require_own_page(request)
        if call.project and not call.caller.project and not self.project_of(request):
            call.project = call.caller.project_for(session.chosen_project(request))

    def project_of(self, request: Request) -> str:
        return request.query_params.get("project") or super().project_of(request)

    def token_of(self, request: Request) -> str:
        return super().token_of(request) or session.token_of(request, self.service.access)

    def refusal(self, call: RequestContext, request: Request, error: BackpropError) -> Response:
        visit = self._visit(call, request)
        if not isinstance(error, Unauthenticated) or self.gate.role == Role.ANYONE:
            return visit.refusal(error)
        # After an action, the visitor goes back to the page that asked for it.
        url = URL(request.headers.get("referer", "/")) if self._is_action else request.url
        wanted = f"{url.path}?{url.query}".removesuffix("?")
        page = _Rendered(visit, "sign_in.html", {"wanted": wanted}, error.http_status)
        page.headers["www-authenticate"] = "Bearer"
        if request.headers.get("sec-fetch-site") == "cross-site":
            # A link from another site comes without the cookie. A second request, from our own page, has it.
            page.headers["refresh"] = f"0; url=/sign-in?{urlencode({'next': wanted})}"
        return page

    async def _answer(self, call: RequestContext, request: Request) -> Response:
        response = await self._handle_visit(self._visit(call, request))
        if call.project and not call.caller.project and request.query_params.get("project"):
            session.choose_project(request, response, call.project)
        return response

    def _visit(self, call: RequestContext, request: Request) -> Visit:
        visit: Visit = request.scope["state"].setdefault("visit", Visit(self._site, call, request))
        return visit


def _require_own_page(request: Request) -> None:
    """SameSite is not enough: to a browser, other ports and subdomains are one site."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_own = headers["sec-fetch-site"] == "same-origin"
    else:  # browsers leave that header out over plain HTTP, except to localhost
        is_own = headers.get("origin") == f"{request.scope['scheme']}://{headers.get('host')}"
    if not is_own:
        raise PermissionDenied("only this server's own pages may do that")
