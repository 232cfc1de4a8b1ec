"""Whether a job's text earns its place.

Networks learn a text by heart within an epoch or two, and training stops there. If the text tells nothing,
the other columns have lost their epochs for no gain. So a model without the text is trained too.
"""

from dataclasses import replace

from backprop import v1 as pb
from backprop.text import quoted
from backpropd.model.wording import finding
from backpropd.tables.frame import has_texts
from backpropd.training.examples import Examples
from backpropd.training.spec.presets import changed
from backpropd.training.spec.text import SHORTER


def without_text(spec: pb.TrainingSpec, examples: Examples) -> tuple[pb.TrainingSpec, Examples] | None:
    """The rival's spec and examples. None if there is no choice, or a given length is trained in full."""
    inputs = examples.signature.inputs
    worded = [field.name for field in inputs if has_texts(field)]
    free = [field.name for field in inputs if field.kind == pb.COLUMN_KIND_TEXT]
    if not (
        worded and len(free) < len(inputs) and spec.preset == pb.PRESET_AUTO and spec.patience and spec.epochs
    ):
        return None
    message = f"Left out the words of {quoted(*worded)}: on held-out rows, a model without them did as well."
    rival = replace(
        examples.without(free), findings=[*examples.findings, finding("unhelpful_text", message, worded)]
    )
    for field in rival.signature.inputs:
        field.spelled = False
    epochs = spec.epochs * SHORTER
    return changed(
        spec, text_embedding=0, spelled=[], epochs=epochs, patience=max(spec.patience, epochs // 2)
    ), rival
