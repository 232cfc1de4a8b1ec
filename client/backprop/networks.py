"""The results of `describe` and `trace`."""

from backprop.diagrams import draw_network, draw_trace
from backprop.views import View
from backprop.wire import Array


class LayerDescription(View):
    inputs: int
    neurons: int
    activation: str
    has_biases: bool
    parameter_count: int
    weights: Array | None
    biases: Array | None


class Description(View):
    layers: list[LayerDescription]
    parameter_count: int
    members: int
    inputs: list[str]
    outputs: list[str]
    features: list[str]

    def svg(self) -> str:
        """A diagram of the network."""
        return draw_network(self._message)


class LayerTrace(View):
    activation: str
    weights: Array
    biases: Array | None
    net_input: Array
    output: Array
    error: Array
    delta: Array
    weight_gradient: Array
    bias_gradient: Array | None
    new_weights: Array
    new_biases: Array | None
    numerical_weight_gradient: Array | None
    numerical_bias_gradient: Array | None


class Trace(View):
    inputs: Array
    targets: Array
    loss: float
    layers: list[LayerTrace]
    output_after_step: Array
    loss_function: str
    learning_rate: float
    input_names: list[str]
    output_names: list[str]
    version: str

    def svg(self) -> str:
        """A diagram of the network, labelled with the step's weights, outputs and errors."""
        return draw_trace(self._message)
