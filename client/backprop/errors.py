"""The error classes. The server raises them, they travel as a gRPC status, and the SDK raises them again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from backprop.remedies import as_keyword, with_remedies

if TYPE_CHECKING:
    from backprop.v1 import Remedy


class BackpropError(Exception):
    """Any failure of a call. `field` names the part of the request at fault, if there is one.

    `remedies` are the options that would fix it. The message does not name them, so that the SDK, the
    command and the dashboard can each show them as keywords, flags or form fields.
    """

    code: ClassVar[int] = 2  # gRPC's status code
    http_status: ClassVar[int] = 500
    column = ""  # the first column at fault, known only in the process that raised the error

    def __init__(self, message: str, field: str = "", remedies: Sequence["Remedy"] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.remedies = list(remedies)


class InvalidArgument(BackpropError, ValueError):
    """The request or its data is invalid. Retrying it unchanged will fail again."""

    code = 3
    http_status = 400


class DeadlineExceeded(BackpropError, TimeoutError):
    """Time ran out. The server may still have acted."""

    code = 4
    http_status = 504


class NotFound(BackpropError, LookupError):
    """No such project, dataset, job, model, version or alias."""

    code = 5
    http_status = 404


class AlreadyExists(BackpropError):
    """The name is taken."""

    code = 6
    http_status = 409


class PermissionDenied(BackpropError):
    """The token's role or project does not allow the call."""

    code = 7
    http_status = 403


class ResourceExhausted(BackpropError):
    """A limit or a quota was reached, or the disk is full."""

    code = 8
    http_status = 429


class FailedPrecondition(BackpropError):
    """The request is valid, but the resource's current state does not allow it."""

    code = 9
    http_status = 409


class Internal(BackpropError):
    """A fault in the server. The message holds an id to look up in its log."""

    code = 13
    http_status = 500


class Unavailable(BackpropError):
    """The server or its store cannot be reached. Trying again may work."""

    code = 14
    http_status = 503


class DataLoss(BackpropError):
    """A stored file is damaged or missing."""

    code = 15
    http_status = 500


class Unauthenticated(BackpropError):
    """The token is missing or unknown."""

    code = 16
    http_status = 401


class JobFailed(BackpropError):
    """Training ended without a model."""


class JobCancelled(BackpropError):
    """The job was cancelled."""


class ModelWarning(UserWarning):
    """A serious finding: review it before trusting the model or its score."""


_BY_CODE = {kind.code: kind for kind in BackpropError.__subclasses__() if kind.code != BackpropError.code}


def from_status(code: int, message: str, field: str = "", remedies: Sequence["Remedy"] = ()) -> BackpropError:
    """The error that a gRPC status stands for."""
    if remedies:
        # The server appends the remedies as a last line, for clients that show only the status text.
        message = message.rpartition("\n")[0] or message
    return with_keywords(_BY_CODE.get(code, BackpropError)(message, field, remedies))


def with_keywords(error: BackpropError) -> BackpropError:
    """Add the remedies to `str(error)`, as keywords of the SDK. `error.message` is unchanged."""
    error.args = (with_remedies(error.message, error.remedies, as_keyword),)
    return error
