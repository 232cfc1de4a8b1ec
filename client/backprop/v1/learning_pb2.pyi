from backprop.v1 import network_pb2 as _network_pb2
from backprop.v1 import sample_pb2 as _sample_pb2
from backprop.v1 import training_pb2 as _training_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StartLearning(_message.Message):
    __slots__ = ("model", "inputs", "outputs", "start_from", "spec")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    START_FROM_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    model: str
    inputs: int
    outputs: int
    start_from: str
    spec: _training_pb2.TrainingSpec
    def __init__(self, model: _Optional[str] = ..., inputs: _Optional[int] = ..., outputs: _Optional[int] = ..., start_from: _Optional[str] = ..., spec: _Optional[_Union[_training_pb2.TrainingSpec, _Mapping]] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("inputs", "targets", "samples")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    inputs: _sample_pb2.Tensor
    targets: _sample_pb2.Tensor
    samples: _containers.RepeatedCompositeFieldContainer[_sample_pb2.Sample]
    def __init__(self, inputs: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., targets: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., samples: _Optional[_Iterable[_Union[_sample_pb2.Sample, _Mapping]]] = ...) -> None: ...

class DescribeNetwork(_message.Message):
    __slots__ = ("neurons",)
    NEURONS_FIELD_NUMBER: _ClassVar[int]
    neurons: bool
    def __init__(self, neurons: bool = ...) -> None: ...

class CommitNetwork(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LearnRequest(_message.Message):
    __slots__ = ("start", "step", "output", "describe", "commit")
    START_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    start: StartLearning
    step: Batch
    output: Batch
    describe: DescribeNetwork
    commit: CommitNetwork
    def __init__(self, start: _Optional[_Union[StartLearning, _Mapping]] = ..., step: _Optional[_Union[Batch, _Mapping]] = ..., output: _Optional[_Union[Batch, _Mapping]] = ..., describe: _Optional[_Union[DescribeNetwork, _Mapping]] = ..., commit: _Optional[_Union[CommitNetwork, _Mapping]] = ...) -> None: ...

class LearnResponse(_message.Message):
    __slots__ = ("steps", "outputs", "error", "description", "version", "refusal")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    steps: int
    outputs: _sample_pb2.Tensor
    error: float
    description: _network_pb2.Description
    version: str
    refusal: str
    def __init__(self, steps: _Optional[int] = ..., outputs: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., error: _Optional[float] = ..., description: _Optional[_Union[_network_pb2.Description, _Mapping]] = ..., version: _Optional[str] = ..., refusal: _Optional[str] = ...) -> None: ...

class TraceStepRequest(_message.Message):
    __slots__ = ("layers", "model", "sample", "row", "loss", "learning_rate", "check", "member")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[_network_pb2.Layer]
    model: str
    sample: _sample_pb2.Sample
    row: _sample_pb2.Rows
    loss: _network_pb2.Loss
    learning_rate: float
    check: bool
    member: int
    def __init__(self, layers: _Optional[_Iterable[_Union[_network_pb2.Layer, _Mapping]]] = ..., model: _Optional[str] = ..., sample: _Optional[_Union[_sample_pb2.Sample, _Mapping]] = ..., row: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., loss: _Optional[_Union[_network_pb2.Loss, str]] = ..., learning_rate: _Optional[float] = ..., check: bool = ..., member: _Optional[int] = ...) -> None: ...
