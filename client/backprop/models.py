"""Models, their versions and their aliases."""

import builtins
import os
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.calls.modes import Mode, Remote, operation
from backprop.data.sources import File, messages
from backprop.errors import InvalidArgument
from backprop.options import build
from backprop.resource import Name, Resource, new_request_id
from backprop.views import Evaluation, Finding, View

_FORMATS = {".onnx": pb.EXPORT_FORMAT_ONNX, ".safetensors": pb.EXPORT_FORMAT_NATIVE}


class Model(Resource[Mode]):
    """A named series of versions."""

    latest: int
    version_count: int
    aliases: dict[str, int]
    create_time: datetime


class Version(Resource[Mode]):
    """A trained model, such as "churn@3". It is immutable."""

    model: str
    number: int
    job: str
    signature: View
    spec: View
    evaluation: Evaluation
    findings: list[Finding]
    parameter_count: int
    fingerprint: str
    size_bytes: int
    create_time: datetime

    @operation
    async def export(self, path: str | os.PathLike[str]) -> Path:
        """Write a .onnx file, or a .safetensors file that another server can import. The write is atomic."""
        path = Path(path)
        if path.suffix.lower() not in _FORMATS:
            raise InvalidArgument(f"{path.name!r} must end in {' or '.join(_FORMATS)}", "path")
        request = pb.ExportVersionRequest(name=self.name, format=_FORMATS[path.suffix.lower()])
        parts = self._link.stream(type(request), lambda: iter([request]), pb.ExportVersionResponse)
        unfinished = path.with_name(f".{new_request_id()}.part")
        try:
            with unfinished.open("xb") as file:
                async with aclosing(parts):
                    async for part in parts:
                        file.write(part.chunk)
            return unfinished.replace(path)
        except OSError as error:
            if error.errno is None:  # DeadlineExceeded is an OSError too.
                raise
            raise InvalidArgument(f"cannot write {str(path)!r}: {error.strerror}", "path") from None
        finally:
            if unfinished.exists():
                unfinished.unlink()


async def get_version(link: Link, name: Name) -> pb.Version:
    return await link.call(build(pb.GetVersionRequest, name=name), pb.Version)


class Models(Remote[Mode]):
    @operation
    async def get(self, name: Name) -> Model[Mode]:
        return Model(self._link, await self._link.call(build(pb.GetModelRequest, name=name), pb.Model))

    @operation
    async def version(self, name: Name) -> Version[Mode]:
        """The version that "churn", "churn@3" or "churn@prod" means now."""
        return Version(self._link, await get_version(self._link, name))

    @operation
    async def versions(self, model: Name, *, limit: int | None = None) -> builtins.list[Version[Mode]]:
        """Newest first."""
        found = await self._link.pages(build(pb.ListVersionsRequest, model=model), "versions", limit)
        return [Version(self._link, version) for version in found]

    @operation
    async def list(self, *, limit: int | None = None) -> builtins.list[Model[Mode]]:
        """Newest first."""
        found = await self._link.pages(pb.ListModelsRequest(), "models", limit)
        return [Model(self._link, model) for model in found]

    @operation
    async def delete(self, name: Name) -> None:
        """Delete one version ("churn@3"), or a whole model. Raises FailedPrecondition while it is in use."""
        kind = pb.DeleteVersionRequest if "@" in str(name) else pb.DeleteModelRequest
        await self._link.call(build(kind, name=name), Empty)

    @operation
    async def promote(self, version: Name, alias: str = "prod") -> Model[Mode]:
        """Point an alias at a version. Here a bare name means the newest."""
        request = build(pb.PromoteVersionRequest, name=version, alias=alias)
        return Model(self._link, await self._link.call(request, pb.Model))

    @operation
    async def rollback(self, model: Name, alias: str = "prod") -> Model[Mode]:
        """Point an alias back at the version that it had before."""
        request = build(pb.RollbackAliasRequest, model=model, alias=alias, request_id=new_request_id())
        return Model(self._link, await self._link.call(request, pb.Model))

    @operation
    async def delete_alias(self, model: Name, alias: str) -> Model[Mode]:
        request = build(pb.DeleteAliasRequest, model=model, alias=alias)
        return Model(self._link, await self._link.call(request, pb.Model))

    @operation
    async def import_file(self, path: str | os.PathLike[str] | BinaryIO, *, model: Name) -> Version[Mode]:
        """Publish an exported .safetensors file as the next version of `model`."""
        first = build(pb.ImportVersionRequest, model=model, request_id=new_request_id())
        file = File(path)
        version = await self._link.send(
            type(first), lambda: messages(first, file), pb.Version, file.is_repeatable
        )
        return Version(self._link, version)
