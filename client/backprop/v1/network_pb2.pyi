from backprop.v1 import sample_pb2 as _sample_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Activation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTIVATION_UNSPECIFIED: _ClassVar[Activation]
    ACTIVATION_LINEAR: _ClassVar[Activation]
    ACTIVATION_SIGMOID: _ClassVar[Activation]
    ACTIVATION_TANH: _ClassVar[Activation]
    ACTIVATION_RELU: _ClassVar[Activation]
    ACTIVATION_LEAKY_RELU: _ClassVar[Activation]
    ACTIVATION_SOFTMAX: _ClassVar[Activation]
    ACTIVATION_EXPONENTIAL: _ClassVar[Activation]

class Loss(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LOSS_UNSPECIFIED: _ClassVar[Loss]
    LOSS_SQUARED_ERROR: _ClassVar[Loss]
    LOSS_ABSOLUTE_ERROR: _ClassVar[Loss]
    LOSS_HUBER: _ClassVar[Loss]
    LOSS_CROSS_ENTROPY: _ClassVar[Loss]
    LOSS_BINARY_LOG_LOSS: _ClassVar[Loss]
    LOSS_POISSON: _ClassVar[Loss]
    LOSS_TWEEDIE: _ClassVar[Loss]
ACTIVATION_UNSPECIFIED: Activation
ACTIVATION_LINEAR: Activation
ACTIVATION_SIGMOID: Activation
ACTIVATION_TANH: Activation
ACTIVATION_RELU: Activation
ACTIVATION_LEAKY_RELU: Activation
ACTIVATION_SOFTMAX: Activation
ACTIVATION_EXPONENTIAL: Activation
LOSS_UNSPECIFIED: Loss
LOSS_SQUARED_ERROR: Loss
LOSS_ABSOLUTE_ERROR: Loss
LOSS_HUBER: Loss
LOSS_CROSS_ENTROPY: Loss
LOSS_BINARY_LOG_LOSS: Loss
LOSS_POISSON: Loss
LOSS_TWEEDIE: Loss

class Layer(_message.Message):
    __slots__ = ("weights", "biases", "activation")
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    weights: _sample_pb2.Tensor
    biases: _sample_pb2.Tensor
    activation: Activation
    def __init__(self, weights: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., biases: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., activation: _Optional[_Union[Activation, str]] = ...) -> None: ...

class LayerDescription(_message.Message):
    __slots__ = ("inputs", "neurons", "activation", "has_biases", "parameter_count", "weights", "biases")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NEURONS_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    HAS_BIASES_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_COUNT_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    inputs: int
    neurons: int
    activation: Activation
    has_biases: bool
    parameter_count: int
    weights: _sample_pb2.Tensor
    biases: _sample_pb2.Tensor
    def __init__(self, inputs: _Optional[int] = ..., neurons: _Optional[int] = ..., activation: _Optional[_Union[Activation, str]] = ..., has_biases: bool = ..., parameter_count: _Optional[int] = ..., weights: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., biases: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("layers", "parameter_count", "members", "inputs", "outputs", "features")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_COUNT_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[LayerDescription]
    parameter_count: int
    members: int
    inputs: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, layers: _Optional[_Iterable[_Union[LayerDescription, _Mapping]]] = ..., parameter_count: _Optional[int] = ..., members: _Optional[int] = ..., inputs: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[str]] = ..., features: _Optional[_Iterable[str]] = ...) -> None: ...

class LayerTrace(_message.Message):
    __slots__ = ("activation", "weights", "biases", "net_input", "output", "error", "delta", "weight_gradient", "bias_gradient", "new_weights", "new_biases", "numerical_weight_gradient", "numerical_bias_gradient")
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    NET_INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    BIAS_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    NEW_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    NEW_BIASES_FIELD_NUMBER: _ClassVar[int]
    NUMERICAL_WEIGHT_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    NUMERICAL_BIAS_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    activation: Activation
    weights: _sample_pb2.Tensor
    biases: _sample_pb2.Tensor
    net_input: _sample_pb2.Tensor
    output: _sample_pb2.Tensor
    error: _sample_pb2.Tensor
    delta: _sample_pb2.Tensor
    weight_gradient: _sample_pb2.Tensor
    bias_gradient: _sample_pb2.Tensor
    new_weights: _sample_pb2.Tensor
    new_biases: _sample_pb2.Tensor
    numerical_weight_gradient: _sample_pb2.Tensor
    numerical_bias_gradient: _sample_pb2.Tensor
    def __init__(self, activation: _Optional[_Union[Activation, str]] = ..., weights: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., biases: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., net_input: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., output: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., error: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., delta: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., weight_gradient: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., bias_gradient: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., new_weights: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., new_biases: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., numerical_weight_gradient: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., numerical_bias_gradient: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Trace(_message.Message):
    __slots__ = ("inputs", "targets", "loss", "layers", "output_after_step", "loss_function", "learning_rate", "input_names", "output_names", "version")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_AFTER_STEP_FIELD_NUMBER: _ClassVar[int]
    LOSS_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    INPUT_NAMES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NAMES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    inputs: _sample_pb2.Tensor
    targets: _sample_pb2.Tensor
    loss: float
    layers: _containers.RepeatedCompositeFieldContainer[LayerTrace]
    output_after_step: _sample_pb2.Tensor
    loss_function: Loss
    learning_rate: float
    input_names: _containers.RepeatedScalarFieldContainer[str]
    output_names: _containers.RepeatedScalarFieldContainer[str]
    version: str
    def __init__(self, inputs: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., targets: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., loss: _Optional[float] = ..., layers: _Optional[_Iterable[_Union[LayerTrace, _Mapping]]] = ..., output_after_step: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., loss_function: _Optional[_Union[Loss, str]] = ..., learning_rate: _Optional[float] = ..., input_names: _Optional[_Iterable[str]] = ..., output_names: _Optional[_Iterable[str]] = ..., version: _Optional[str] = ...) -> None: ...
