"""Managing projects, and reading their audit logs."""

from backprop import v1 as pb
from backpropd.core.context import RequestContext
from backpropd.processes.threads import Threads
from backpropd.store import Store


class ProjectService:
    def __init__(self, store: Store, threads: Threads) -> None:
        self._store = store
        self._projects = store.projects
        self._threads = threads

    async def create(self, call: RequestContext, project: pb.Project) -> pb.Project:
        call.caller.require_whole_server()
        return await self._threads.store(self._projects.create, project, call.caller.name)

    async def get(self, call: RequestContext, name: str = "") -> pb.Project:
        return await self._threads.store(self._projects.get, name or call.project, call.caller.project)

    async def list(self, call: RequestContext, request: pb.ListProjectsRequest) -> pb.ListProjectsResponse:
        return await self._threads.store(self._projects.list, request, call.caller.project)

    async def update(self, call: RequestContext, request: pb.UpdateProjectRequest) -> pb.Project:
        call.caller.require_whole_server()
        return await self._threads.store(self._projects.update, request, call.caller.name)

    async def delete(self, call: RequestContext, name: str) -> None:
        call.caller.require_whole_server()
        await self._threads.store(self._projects.delete, name, call.caller.name)

    async def events(self, call: RequestContext, request: pb.ListEventsRequest) -> pb.ListEventsResponse:
        return await self._threads.store(self._store.within(call.scope).events.list, request)
