"""The defaults of a job that reads text."""

from typing import Any

from backprop import v1 as pb
from backpropd.model.heads import head_for
from backpropd.nn.network import MAX_DIRECT_OUTPUTS

TEXT_EPOCH_DIVISOR = 3  # a network overfits terms about this many times sooner than other columns


def text_options(spec: pb.TrainingSpec, outputs: int) -> dict[str, Any]:
    """Under any preset."""
    # Together with the values that go straight to the outputs, a term's row then fills whole cache lines.
    width = 12 + -(12 + outputs) % 16 if outputs <= MAX_DIRECT_OUTPUTS else 64
    defaults = head_for(spec).defaults
    return {"text_embedding": width, "text_dropout": defaults.text_dropout, "text_rate": defaults.text_rate}


def auto_length(epochs: int) -> tuple[int, int]:
    """The epochs and the patience, in place of those for the same table without text."""
    return max(3, round(epochs / TEXT_EPOCH_DIVISOR)), max(3, epochs // 20)
