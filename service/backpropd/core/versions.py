"""The record of a model that is about to be published."""

from backprop import v1 as pb
from backpropd.training import Model

_LISTED_LEVELS = 100


def version_record(
    name: str, model: Model, *, job: str = "", evaluation: pb.Evaluation | None = None
) -> pb.Version:
    version = pb.Version(
        model=name,
        job=job,
        signature=model.signature,
        spec=model.spec,
        evaluation=evaluation,
        parameter_count=model.parameter_count,
        fingerprint=model.fingerprint(),
    )
    del version.spec.layers[:]
    for field in version.signature.inputs:
        del field.levels[_LISTED_LEVELS:]
    for field in version.signature.unused:
        del field.levels[:]
    return version
