from backprop.v1 import network_pb2 as _network_pb2
from backprop.v1 import sample_pb2 as _sample_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Task(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TASK_UNSPECIFIED: _ClassVar[Task]
    TASK_CLASSIFICATION: _ClassVar[Task]
    TASK_REGRESSION: _ClassVar[Task]
    TASK_BINARY: _ClassVar[Task]
    TASK_MULTICLASS: _ClassVar[Task]
    TASK_MULTILABEL: _ClassVar[Task]

class Preset(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PRESET_UNSPECIFIED: _ClassVar[Preset]
    PRESET_AUTO: _ClassVar[Preset]
    PRESET_PLAIN: _ClassVar[Preset]
    PRESET_TEXTBOOK: _ClassVar[Preset]

class Optimizer(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OPTIMIZER_UNSPECIFIED: _ClassVar[Optimizer]
    OPTIMIZER_SGD: _ClassVar[Optimizer]
    OPTIMIZER_MOMENTUM: _ClassVar[Optimizer]
    OPTIMIZER_NESTEROV: _ClassVar[Optimizer]
    OPTIMIZER_ADAM: _ClassVar[Optimizer]
    OPTIMIZER_ADAMW: _ClassVar[Optimizer]

class Schedule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCHEDULE_UNSPECIFIED: _ClassVar[Schedule]
    SCHEDULE_CONSTANT: _ClassVar[Schedule]
    SCHEDULE_STEP: _ClassVar[Schedule]
    SCHEDULE_LINEAR: _ClassVar[Schedule]
    SCHEDULE_COSINE: _ClassVar[Schedule]

class Init(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INIT_UNSPECIFIED: _ClassVar[Init]
    INIT_UNIFORM: _ClassVar[Init]
    INIT_XAVIER: _ClassVar[Init]
    INIT_HE: _ClassVar[Init]
    INIT_QUIET: _ClassVar[Init]

class Order(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ORDER_UNSPECIFIED: _ClassVar[Order]
    ORDER_SHUFFLED: _ClassVar[Order]
    ORDER_RANDOM: _ClassVar[Order]
    ORDER_GIVEN: _ClassVar[Order]

class Scaling(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCALING_UNSPECIFIED: _ClassVar[Scaling]
    SCALING_RAW: _ClassVar[Scaling]
    SCALING_STANDARD: _ClassVar[Scaling]
    SCALING_ROBUST: _ClassVar[Scaling]

class ClassWeight(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CLASS_WEIGHT_UNSPECIFIED: _ClassVar[ClassWeight]
    CLASS_WEIGHT_BALANCED: _ClassVar[ClassWeight]

class Split(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SPLIT_UNSPECIFIED: _ClassVar[Split]
    SPLIT_RANDOM: _ClassVar[Split]
    SPLIT_GROUP: _ClassVar[Split]
    SPLIT_TIME: _ClassVar[Split]

class TrialState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TRIAL_STATE_UNSPECIFIED: _ClassVar[TrialState]
    TRIAL_STATE_RUNNING: _ClassVar[TrialState]
    TRIAL_STATE_DROPPED: _ClassVar[TrialState]
    TRIAL_STATE_SUCCEEDED: _ClassVar[TrialState]
    TRIAL_STATE_FAILED: _ClassVar[TrialState]
TASK_UNSPECIFIED: Task
TASK_CLASSIFICATION: Task
TASK_REGRESSION: Task
TASK_BINARY: Task
TASK_MULTICLASS: Task
TASK_MULTILABEL: Task
PRESET_UNSPECIFIED: Preset
PRESET_AUTO: Preset
PRESET_PLAIN: Preset
PRESET_TEXTBOOK: Preset
OPTIMIZER_UNSPECIFIED: Optimizer
OPTIMIZER_SGD: Optimizer
OPTIMIZER_MOMENTUM: Optimizer
OPTIMIZER_NESTEROV: Optimizer
OPTIMIZER_ADAM: Optimizer
OPTIMIZER_ADAMW: Optimizer
SCHEDULE_UNSPECIFIED: Schedule
SCHEDULE_CONSTANT: Schedule
SCHEDULE_STEP: Schedule
SCHEDULE_LINEAR: Schedule
SCHEDULE_COSINE: Schedule
INIT_UNSPECIFIED: Init
INIT_UNIFORM: Init
INIT_XAVIER: Init
INIT_HE: Init
INIT_QUIET: Init
ORDER_UNSPECIFIED: Order
ORDER_SHUFFLED: Order
ORDER_RANDOM: Order
ORDER_GIVEN: Order
SCALING_UNSPECIFIED: Scaling
SCALING_RAW: Scaling
SCALING_STANDARD: Scaling
SCALING_ROBUST: Scaling
CLASS_WEIGHT_UNSPECIFIED: ClassWeight
CLASS_WEIGHT_BALANCED: ClassWeight
SPLIT_UNSPECIFIED: Split
SPLIT_RANDOM: Split
SPLIT_GROUP: Split
SPLIT_TIME: Split
TRIAL_STATE_UNSPECIFIED: TrialState
TRIAL_STATE_RUNNING: TrialState
TRIAL_STATE_DROPPED: TrialState
TRIAL_STATE_SUCCEEDED: TrialState
TRIAL_STATE_FAILED: TrialState

class TrainingSpec(_message.Message):
    __slots__ = ("targets", "task", "preset", "hidden", "no_hidden", "activation", "output_activation", "biases", "init", "layers", "loss", "optimizer", "learning_rate", "momentum", "beta2", "schedule", "warmup", "decay_epochs", "decay_factor", "dropout", "weight_decay", "clip_norm", "batch_size", "order", "epochs", "steps", "validation_fraction", "patience", "seed", "dtype", "scaling", "members", "drop", "weight", "class_weight", "time_limit", "threads", "embedding", "bins", "embedding_rate", "label_smoothing", "unused", "time", "series", "horizon", "linear_path", "memory_rows", "group", "split", "folds", "refit", "budget", "trials", "ranges", "positive", "optimize", "text_embedding", "text_dropout", "text_rate", "spelled", "averaging", "sparsity")
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    NO_HIDDEN_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    INIT_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    OPTIMIZER_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    MOMENTUM_FIELD_NUMBER: _ClassVar[int]
    BETA2_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    WARMUP_FIELD_NUMBER: _ClassVar[int]
    DECAY_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    DECAY_FACTOR_FIELD_NUMBER: _ClassVar[int]
    DROPOUT_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_DECAY_FIELD_NUMBER: _ClassVar[int]
    CLIP_NORM_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FRACTION_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SCALING_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    BINS_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_RATE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SMOOTHING_FIELD_NUMBER: _ClassVar[int]
    UNUSED_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    LINEAR_PATH_FIELD_NUMBER: _ClassVar[int]
    MEMORY_ROWS_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    REFIT_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    OPTIMIZE_FIELD_NUMBER: _ClassVar[int]
    TEXT_EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    TEXT_DROPOUT_FIELD_NUMBER: _ClassVar[int]
    TEXT_RATE_FIELD_NUMBER: _ClassVar[int]
    SPELLED_FIELD_NUMBER: _ClassVar[int]
    AVERAGING_FIELD_NUMBER: _ClassVar[int]
    SPARSITY_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedScalarFieldContainer[str]
    task: Task
    preset: Preset
    hidden: _containers.RepeatedScalarFieldContainer[int]
    no_hidden: bool
    activation: _network_pb2.Activation
    output_activation: _network_pb2.Activation
    biases: bool
    init: Init
    layers: _containers.RepeatedCompositeFieldContainer[_network_pb2.Layer]
    loss: _network_pb2.Loss
    optimizer: Optimizer
    learning_rate: float
    momentum: float
    beta2: float
    schedule: Schedule
    warmup: float
    decay_epochs: int
    decay_factor: float
    dropout: float
    weight_decay: float
    clip_norm: float
    batch_size: int
    order: Order
    epochs: int
    steps: int
    validation_fraction: float
    patience: int
    seed: int
    dtype: _sample_pb2.Dtype
    scaling: Scaling
    members: int
    drop: _containers.RepeatedScalarFieldContainer[str]
    weight: str
    class_weight: ClassWeight
    time_limit: float
    threads: int
    embedding: int
    bins: int
    embedding_rate: float
    label_smoothing: float
    unused: _containers.RepeatedScalarFieldContainer[str]
    time: str
    series: _containers.RepeatedScalarFieldContainer[str]
    horizon: str
    linear_path: bool
    memory_rows: int
    group: str
    split: Split
    folds: int
    refit: bool
    budget: float
    trials: int
    ranges: _containers.RepeatedCompositeFieldContainer[Range]
    positive: str
    optimize: str
    text_embedding: int
    text_dropout: float
    text_rate: float
    spelled: _containers.RepeatedScalarFieldContainer[str]
    averaging: float
    sparsity: float
    def __init__(self, targets: _Optional[_Iterable[str]] = ..., task: _Optional[_Union[Task, str]] = ..., preset: _Optional[_Union[Preset, str]] = ..., hidden: _Optional[_Iterable[int]] = ..., no_hidden: bool = ..., activation: _Optional[_Union[_network_pb2.Activation, str]] = ..., output_activation: _Optional[_Union[_network_pb2.Activation, str]] = ..., biases: bool = ..., init: _Optional[_Union[Init, str]] = ..., layers: _Optional[_Iterable[_Union[_network_pb2.Layer, _Mapping]]] = ..., loss: _Optional[_Union[_network_pb2.Loss, str]] = ..., optimizer: _Optional[_Union[Optimizer, str]] = ..., learning_rate: _Optional[float] = ..., momentum: _Optional[float] = ..., beta2: _Optional[float] = ..., schedule: _Optional[_Union[Schedule, str]] = ..., warmup: _Optional[float] = ..., decay_epochs: _Optional[int] = ..., decay_factor: _Optional[float] = ..., dropout: _Optional[float] = ..., weight_decay: _Optional[float] = ..., clip_norm: _Optional[float] = ..., batch_size: _Optional[int] = ..., order: _Optional[_Union[Order, str]] = ..., epochs: _Optional[int] = ..., steps: _Optional[int] = ..., validation_fraction: _Optional[float] = ..., patience: _Optional[int] = ..., seed: _Optional[int] = ..., dtype: _Optional[_Union[_sample_pb2.Dtype, str]] = ..., scaling: _Optional[_Union[Scaling, str]] = ..., members: _Optional[int] = ..., drop: _Optional[_Iterable[str]] = ..., weight: _Optional[str] = ..., class_weight: _Optional[_Union[ClassWeight, str]] = ..., time_limit: _Optional[float] = ..., threads: _Optional[int] = ..., embedding: _Optional[int] = ..., bins: _Optional[int] = ..., embedding_rate: _Optional[float] = ..., label_smoothing: _Optional[float] = ..., unused: _Optional[_Iterable[str]] = ..., time: _Optional[str] = ..., series: _Optional[_Iterable[str]] = ..., horizon: _Optional[str] = ..., linear_path: bool = ..., memory_rows: _Optional[int] = ..., group: _Optional[str] = ..., split: _Optional[_Union[Split, str]] = ..., folds: _Optional[int] = ..., refit: bool = ..., budget: _Optional[float] = ..., trials: _Optional[int] = ..., ranges: _Optional[_Iterable[_Union[Range, _Mapping]]] = ..., positive: _Optional[str] = ..., optimize: _Optional[str] = ..., text_embedding: _Optional[int] = ..., text_dropout: _Optional[float] = ..., text_rate: _Optional[float] = ..., spelled: _Optional[_Iterable[str]] = ..., averaging: _Optional[float] = ..., sparsity: _Optional[float] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("option", "low", "high", "choices")
    OPTION_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    option: str
    low: float
    high: float
    choices: _containers.RepeatedCompositeFieldContainer[TrainingSpec]
    def __init__(self, option: _Optional[str] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., choices: _Optional[_Iterable[_Union[TrainingSpec, _Mapping]]] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ("number", "settings", "state", "score", "score_name", "first_score", "seconds", "weight", "error")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    SCORE_NAME_FIELD_NUMBER: _ClassVar[int]
    FIRST_SCORE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    number: int
    settings: TrainingSpec
    state: TrialState
    score: float
    score_name: str
    first_score: float
    seconds: float
    weight: float
    error: str
    def __init__(self, number: _Optional[int] = ..., settings: _Optional[_Union[TrainingSpec, _Mapping]] = ..., state: _Optional[_Union[TrialState, str]] = ..., score: _Optional[float] = ..., score_name: _Optional[str] = ..., first_score: _Optional[float] = ..., seconds: _Optional[float] = ..., weight: _Optional[float] = ..., error: _Optional[str] = ...) -> None: ...

class Epoch(_message.Message):
    __slots__ = ("epoch", "train_loss", "validation_loss", "metric")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    TRAIN_LOSS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_LOSS_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    train_loss: float
    validation_loss: float
    metric: float
    def __init__(self, epoch: _Optional[int] = ..., train_loss: _Optional[float] = ..., validation_loss: _Optional[float] = ..., metric: _Optional[float] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("epoch", "epochs", "fraction", "train_loss", "validation_loss", "metric", "metric_name", "best_epoch", "rows_per_second", "seconds_left", "seconds", "stage", "trials", "leaders")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    TRAIN_LOSS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_LOSS_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    METRIC_NAME_FIELD_NUMBER: _ClassVar[int]
    BEST_EPOCH_FIELD_NUMBER: _ClassVar[int]
    ROWS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    LEADERS_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    epochs: int
    fraction: float
    train_loss: float
    validation_loss: float
    metric: float
    metric_name: str
    best_epoch: int
    rows_per_second: float
    seconds_left: float
    seconds: float
    stage: str
    trials: int
    leaders: _containers.RepeatedCompositeFieldContainer[Trial]
    def __init__(self, epoch: _Optional[int] = ..., epochs: _Optional[int] = ..., fraction: _Optional[float] = ..., train_loss: _Optional[float] = ..., validation_loss: _Optional[float] = ..., metric: _Optional[float] = ..., metric_name: _Optional[str] = ..., best_epoch: _Optional[int] = ..., rows_per_second: _Optional[float] = ..., seconds_left: _Optional[float] = ..., seconds: _Optional[float] = ..., stage: _Optional[str] = ..., trials: _Optional[int] = ..., leaders: _Optional[_Iterable[_Union[Trial, _Mapping]]] = ...) -> None: ...
