"""Models, their versions and their aliases."""

import builtins
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Unpack

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.link import Link
from backprop.calls.modes import Mode, Remote, operation
from backprop.data.files import file_of
from backprop.data.sources import Data, OnProgress, messages
from backprop.downloads import format_of, save
from backprop.errors import FailedPrecondition, InvalidArgument
from backprop.keywords import FileOptions
from backprop.options import as_tags, build, check_names, read_options
from backprop.resource import Name, Resource, new_request_id
from backprop.views import Comparison, Evaluation, Finding, Lineage, View

_FORMATS = {".onnx": pb.EXPORT_FORMAT_ONNX, ".safetensors": pb.EXPORT_FORMAT_NATIVE}

# The client's `compare`: it takes versions, data, a target, a callback and a file's options.
Compare = Callable[[Sequence[Name], Data, Any, OnProgress | None, Mapping[str, Any]], Awaitable[Comparison]]


class Canary(View):
    """The version that answers a share of an alias's calls."""

    number: int
    share: float


class Model(Resource[Mode]):
    """A named series of versions."""

    latest: int
    version_count: int
    aliases: dict[str, int]
    canaries: dict[str, Canary]
    create_time: datetime


class Promotion(Model[Mode]):
    """A model, just after one of its versions was promoted."""

    def __init__(self, link: Link, message: pb.Model, comparison: Comparison | None) -> None:
        super().__init__(link, message)
        self._comparison = comparison

    @property
    def comparison(self) -> Comparison | None:
        """What `if_better` measured."""
        return self._comparison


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
    tags: dict[str, str]
    lineage: Lineage

    def __init__(self, link: Link, message: pb.Version) -> None:
        message.lineage.SetInParent()  # so that a version of which nothing is known has an empty one
        super().__init__(link, message)

    @operation
    async def export(self, path: str | os.PathLike[str]) -> Path | str:
        """Write a .onnx file, or a .safetensors file that another server can import. The write is atomic."""
        request = pb.ExportVersionRequest(name=self.name, format=format_of(path, _FORMATS))
        return await save(self._link, request, pb.ExportVersionResponse, path)


async def get_version(link: Link, name: Name) -> pb.Version:
    return await link.call(build(pb.GetVersionRequest, name=name), pb.Version)


class Models(Remote[Mode]):
    def __init__(self, link: Link, compare: Compare) -> None:
        super().__init__(link)
        self._compare = compare

    @operation
    async def get(self, name: Name) -> Model[Mode]:
        return Model(self._link, await self._link.call(build(pb.GetModelRequest, name=name), pb.Model))

    @operation
    async def version(self, name: Name) -> Version[Mode]:
        """The version that "churn", "churn@3" or "churn@prod" means now."""
        return Version(self._link, await get_version(self._link, name))

    @operation
    async def versions(
        self, model: Name, *, tags: Mapping[str, object] | None = None, limit: int | None = None
    ) -> builtins.list[Version[Mode]]:
        """Newest first. With `tags`, only those that have them all."""
        request = build(pb.ListVersionsRequest, model=model, tags=as_tags(tags))
        found = await self._link.pages(request, "versions", limit)
        return [Version(self._link, version) for version in found]

    @operation
    async def list(
        self, *, tags: Mapping[str, object] | None = None, limit: int | None = None
    ) -> builtins.list[Model[Mode]]:
        """Newest first. With `tags`, only those of which one version has them all."""
        found = await self._link.pages(build(pb.ListModelsRequest, tags=as_tags(tags)), "models", limit)
        return [Model(self._link, model) for model in found]

    @operation
    async def delete(self, name: Name) -> None:
        """Delete one version ("churn@3"), or a whole model. Raises FailedPrecondition while it is in use."""
        kind = pb.DeleteVersionRequest if "@" in str(name) else pb.DeleteModelRequest
        await self._link.call(build(kind, name=name), Empty)

    @operation
    async def promote(
        self,
        version: Name,
        alias: str = "prod",
        *,
        share: float | None = None,
        force: bool = False,
        if_better: Data = None,
        target: Any = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[FileOptions],
    ) -> Promotion[Mode]:
        """Point an alias at a version, or send `share` of its calls there. Here a bare name means the newest.

        Raises FailedPrecondition for a version that would break the alias's callers, unless it is forced.
        With `if_better`, also unless it beats the alias's version on that labelled data by more than noise.
        The other keywords describe that data, as for `compare`.
        """
        request = build(pb.PromoteVersionRequest, name=version, alias=alias, share=share, force=force)
        check_names(options, FileOptions)
        comparison = None
        if if_better is not None:
            old, new = await self._contenders(request)
            comparison = await self._compare([old.name, new.name], if_better, target, on_progress, options)
            if comparison.differences[0].better != new.name:
                raise FailedPrecondition(f"not promoted: {comparison.verdict}", "if_better")
            # The verdict is about these two, wherever the references point by now.
            request.name = new.name
            request.replaces = old.number
        elif target is not None or read_options(options).ListFields():
            raise InvalidArgument("a target and a file's options describe the data of if_better", "if_better")
        return Promotion(self._link, await self._link.call(request, pb.Model), comparison)

    async def _contenders(self, request: pb.PromoteVersionRequest) -> tuple[pb.Version, pb.Version]:
        """The version that the alias points at, and the one to promote."""
        new = await get_version(self._link, request.name if "@" in request.name else f"{request.name}@latest")
        model = await self._link.call(pb.GetModelRequest(name=new.model), pb.Model)
        alias = request.alias or "prod"
        if alias not in model.aliases:
            problem = f"{new.model}@{alias} has no version to beat; promote one first"
            raise FailedPrecondition(f"not promoted: {problem}", "if_better")
        if model.aliases[alias] == new.number:
            raise FailedPrecondition(f"{new.model}@{alias} already points at {new.name}", "if_better")
        return await get_version(self._link, f"{new.model}@{model.aliases[alias]}"), new

    @operation
    async def rollback(self, model: Name, alias: str = "prod") -> Model[Mode]:
        """End an alias's canary or, if it has none, point it back at the version that it had before."""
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
        file = file_of(path)
        version = await self._link.send(
            type(first), lambda: messages(first, file), pb.Version, file.is_repeatable
        )
        return Version(self._link, version)
