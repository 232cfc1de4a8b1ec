"""The SDK of backpropd: train networks on tables, and predict with them.

    with backprop.Client("localhost:50051") as bp:
        bp.train("churn.csv", target="Churn", model="churn").wait()
        answer = bp.predict("churn", rows)

Every failure of a call is a BackpropError. Names load on first use, so that `backprop --help` starts
without NumPy or gRPC.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from backprop.errors import (
    AlreadyExists,
    BackpropError,
    DataLoss,
    DeadlineExceeded,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    JobCancelled,
    JobFailed,
    ModelWarning,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
)

if TYPE_CHECKING:
    from backprop.client import AsyncClient, Client
    from backprop.datasets import Dataset
    from backprop.jobs import Job
    from backprop.live import LiveNetwork
    from backprop.log import LiveScore, LiveScores, Log
    from backprop.models import Model, Version
    from backprop.networks import Description, Trace
    from backprop.options import Layer
    from backprop.prediction import Explanation, Prediction
    from backprop.private_server import local
    from backprop.projects import Project
    from backprop.scoring import RejectedRow, ScoredTable
    from backprop.views import Comparison, Drift, Evaluation, Event, Progress
else:

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"backprop.{module}"), name)
        raise AttributeError(f"module 'backprop' has no attribute {name!r}")

    def __dir__():
        return __all__


_LAZY = {
    "client": ["AsyncClient", "Client"],
    "datasets": ["Dataset"],
    "jobs": ["Job"],
    "live": ["LiveNetwork"],
    "log": ["LiveScore", "LiveScores", "Log"],
    "models": ["Model", "Version"],
    "networks": ["Description", "Trace"],
    "options": ["Layer"],
    "prediction": ["Explanation", "Prediction"],
    "private_server": ["local"],
    "projects": ["Project"],
    "scoring": ["RejectedRow", "ScoredTable"],
    "views": ["Comparison", "Drift", "Evaluation", "Event", "Progress"],
}

__all__ = [
    "AlreadyExists", "AsyncClient", "BackpropError", "Client", "Comparison", "DataLoss", "Dataset",
    "DeadlineExceeded", "Description", "Drift", "Evaluation", "Event", "Explanation", "FailedPrecondition",
    "Internal", "InvalidArgument", "Job", "JobCancelled", "JobFailed", "Layer", "LiveNetwork", "LiveScore",
    "LiveScores", "Log", "Model", "ModelWarning", "NotFound", "PermissionDenied", "Prediction", "Progress",
    "Project", "RejectedRow", "ResourceExhausted", "ScoredTable", "Trace", "Unauthenticated", "Unavailable",
    "Version", "local",
]  # fmt: skip
