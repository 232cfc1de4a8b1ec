"""Checks the options of a spec against each other and the limits."""

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.limits import Limits
from backpropd.model.checks import check_fields, set_options
from backpropd.model.networks.architecture import STORED_AS
from backpropd.model.wording import word

SHAPE_OPTIONS = ("hidden", "no_hidden", "activation", "output_activation", "biases", "init")
# The output layers that a loss can follow, the usual one first. Other losses follow any.
OUTPUTS_FOR: dict[int, tuple[pb.Activation, ...]] = {
    pb.LOSS_CROSS_ENTROPY: (pb.ACTIVATION_SOFTMAX,),
    pb.LOSS_BINARY_LOG_LOSS: (pb.ACTIVATION_SIGMOID, pb.ACTIVATION_SOFTMAX),
    pb.LOSS_POISSON: (pb.ACTIVATION_EXPONENTIAL,),
    pb.LOSS_TWEEDIE: (pb.ACTIVATION_EXPONENTIAL,),
}


def check_options(spec: pb.TrainingSpec, limits: Limits) -> None:
    """Refuses what is wrong with a spec whatever the table."""
    check_fields(spec)
    given = set_options(spec)
    if spec.dtype and spec.dtype not in STORED_AS:
        problem = f"dtype must be float32, float64 or bfloat16, not {word(pb.Dtype, spec.dtype)}"
        raise InvalidArgument(problem, "dtype")
    limits.check("layers", max(len(spec.hidden) + 1, len(spec.layers)), "layers")
    if spec.hidden and min(spec.hidden) < 1:
        raise InvalidArgument(f"a hidden layer needs at least 1 neuron, not {min(spec.hidden)}", "hidden")
    limits.check("parameters", sum(spec.hidden), "parameters")
    limits.check("epochs", spec.epochs, "epochs")
    hidden = [spec.activation, *(layer.activation for layer in spec.layers[:-1])]
    if pb.ACTIVATION_EXPONENTIAL in hidden:
        raise InvalidArgument("exponential is for the output layer alone", "activation")
    exclusive = [("epochs", "steps"), ("hidden", "no_hidden"), *(("layers", name) for name in SHAPE_OPTIONS)]
    for first, second in exclusive:
        if first in given and second in given:
            raise InvalidArgument(f"give {first} or {second}, not both", second)
    for name in ("embedding", "text_embedding"):
        if spec.layers and getattr(spec, name):
            raise InvalidArgument("given layers take one-hot and scaled inputs, not an embedding", name)


def check_loss(loss: int, activation: int) -> None:
    """Refuses a loss that would not bring these outputs to their targets."""
    needed = OUTPUTS_FOR.get(loss, ())
    if needed and activation not in needed:
        raise InvalidArgument(
            f"the loss {word(pb.Loss, loss)} needs the output activation {word(pb.Activation, needed[0])}, "
            f"not {word(pb.Activation, activation)}",
            "loss",
        )
