"""The one table of errors. The server raises them, they travel as a status, and the SDK raises them again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from backprop.remedies import advised, as_keyword

if TYPE_CHECKING:
    from backprop.v1 import Remedy


class BackpropError(Exception):
    """Any failure of a call. `field` names the part of the request at fault, if one is.

    `remedies` are the options that would settle it. The message names none, so that each face can word them.
    """

    code: ClassVar[int] = 2  # gRPC's status code
    http_status: ClassVar[int] = 500

    def __init__(self, message: str, field: str = "", remedies: Sequence["Remedy"] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.remedies = list(remedies)


class InvalidArgument(BackpropError, ValueError):
    """The request or its data is wrong, and will be wrong again."""

    code, http_status = 3, 400


class DeadlineExceeded(BackpropError, TimeoutError):
    """Time ran out. The server may still have acted."""

    code, http_status = 4, 504


class NotFound(BackpropError, LookupError):
    """No such dataset, job, model, version or alias."""

    code, http_status = 5, 404


class PermissionDenied(BackpropError):
    """The token's role is too low."""

    code, http_status = 7, 403


class ResourceExhausted(BackpropError):
    """A limit was reached, or the disk is full."""

    code, http_status = 8, 429


class FailedPrecondition(BackpropError):
    """The request is sound, but not in the present state."""

    code, http_status = 9, 409


class Internal(BackpropError):
    """A fault in the server. The message holds an id to look up in its log."""

    code, http_status = 13, 500


class Unavailable(BackpropError):
    """The server or its store cannot be reached. Trying again may work."""

    code, http_status = 14, 503


class DataLoss(BackpropError):
    """A stored file is damaged or missing."""

    code, http_status = 15, 500


class Unauthenticated(BackpropError):
    """The token is missing or unknown."""

    code, http_status = 16, 401


class JobFailed(BackpropError):
    """Training ended without a model."""


class JobCancelled(BackpropError):
    """The job was cancelled."""


class ModelWarning(UserWarning):
    """A serious finding: the model or its score should not be trusted until someone has looked."""


_BY_CODE = {kind.code: kind for kind in BackpropError.__subclasses__() if kind.code != BackpropError.code}


def from_status(code: int, message: str, field: str = "", remedies: Sequence["Remedy"] = ()) -> BackpropError:
    """The error that a gRPC status stands for."""
    if remedies:  # The last line words them for callers that have only the text.
        message = message.rpartition("\n")[0] or message
    return with_keywords(_BY_CODE.get(code, BackpropError)(message, field, remedies))


def with_keywords(error: BackpropError) -> BackpropError:
    """Makes `str(error)` offer the remedies as the SDK's keywords. `message` stays without them."""
    error.args = (advised(error.message, error.remedies, as_keyword),)
    return error
