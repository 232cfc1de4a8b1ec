"""The page on which a token for the whole server chooses its project."""

from starlette.responses import Response

from backprop import v1 as pb
from backprop.views import View
from backpropd.dashboard.page import Visit


async def list_projects(visit: Visit) -> Response:
    request = pb.ListProjectsRequest(page_token=visit.request.query_params.get("page", ""))
    page = await visit.service.projects.list(visit.call, request)
    return await visit.show("projects.html", page=View(page))
