"""What is published of a model. Nothing is, unless it loads and answers a row."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells
from backpropd.core.lineage import RELEASE
from backpropd.model import Model, Tensors
from backpropd.model.decisions import Decisions
from backpropd.model.signature import targets_of
from backpropd.tables import Conformer

_LISTED_LEVELS = 100


def publication(
    name: str,
    tensors: Tensors,
    *,
    job: str = "",
    evaluation: pb.Evaluation | None = None,
    findings: Sequence[pb.Finding] = (),
) -> tuple[pb.Version, Tensors]:
    """The version's record, and its file. Raises InvalidArgument."""
    model = Model.from_tensors(tensors)
    Decisions(model)  # checks the extras
    _answer_a_row(model)
    version = pb.Version(
        model=name,
        job=job,
        signature=model.signature,
        spec=model.spec,
        evaluation=evaluation,
        findings=findings,
        lineage=pb.Lineage(release=RELEASE),
        parameter_count=model.parameter_count,
        fingerprint=model.fingerprint(),
    )
    del version.spec.layers[:]
    for field in version.signature.inputs:
        del field.levels[_LISTED_LEVELS:]
    for field in version.signature.unused:
        del field.levels[:]
    return version, tensors


def _answer_a_row(model: Model) -> None:
    """By the way that a call takes, with a row that any model must accept."""
    row = Cells(records=[dict.fromkeys(field.name for field in model.signature.inputs)])
    answers = model.predict(Conformer(model.signature).cells(row).inputs)
    for target, answer in zip(targets_of(model.signature), answers, strict=True):
        if len(target.values(answer)) != 1 or not np.isfinite(answer).all():
            raise InvalidArgument("this is not a usable model: it gives no answer", "model")
