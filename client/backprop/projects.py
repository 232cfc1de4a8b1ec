"""Projects, which keep teams apart, and their quotas."""

from datetime import datetime

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.modes import Mode, Remote, operation
from backprop.options import build
from backprop.resource import Name, Resource


class Project(Resource[Mode]):
    """A team's datasets, jobs and models. A quota of 0 is none."""

    max_running_jobs: int
    max_stored_bytes: int
    running_jobs: int
    queued_jobs: int
    stored_bytes: int
    create_time: datetime


class Projects(Remote[Mode]):
    """`create`, `update` and `delete` need an admin of the whole server."""

    @operation
    async def create(
        self, name: str, *, max_running_jobs: int | None = None, max_stored_bytes: int | None = None
    ) -> Project[Mode]:
        """Raises AlreadyExists."""
        project = build(
            pb.Project, name=name, max_running_jobs=max_running_jobs, max_stored_bytes=max_stored_bytes
        )
        return Project(
            self._link, await self._link.call(pb.CreateProjectRequest(project=project), pb.Project)
        )

    @operation
    async def update(
        self, name: Name, *, max_running_jobs: int | None = None, max_stored_bytes: int | None = None
    ) -> Project[Mode]:
        """A quota that is left out stays as it is, and 0 removes it."""
        request = build(
            pb.UpdateProjectRequest,
            name=name,
            max_running_jobs=max_running_jobs,
            max_stored_bytes=max_stored_bytes,
        )
        return Project(self._link, await self._link.call(request, pb.Project))

    @operation
    async def get(self, name: Name | None = None) -> Project[Mode]:
        """A project with what it uses: by default, the client's own."""
        return Project(self._link, await self._link.call(build(pb.GetProjectRequest, name=name), pb.Project))

    @operation
    async def delete(self, name: Name) -> None:
        """Raises FailedPrecondition unless it is empty. Its events are kept."""
        await self._link.call(build(pb.DeleteProjectRequest, name=name), Empty)

    @operation
    async def list(self, *, limit: int | None = None) -> list[Project[Mode]]:
        """Newest first. A project's token finds only its own."""
        found = await self._link.pages(pb.ListProjectsRequest(), "projects", limit)
        return [Project(self._link, project) for project in found]
