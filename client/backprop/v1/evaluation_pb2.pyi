from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScoredOn(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCORED_ON_UNSPECIFIED: _ClassVar[ScoredOn]
    SCORED_ON_TRAINING_ROWS: _ClassVar[ScoredOn]
    SCORED_ON_VALIDATION_ROWS: _ClassVar[ScoredOn]
    SCORED_ON_VALIDATION_TABLE: _ClassVar[ScoredOn]
    SCORED_ON_NEW_ENTITIES: _ClassVar[ScoredOn]
    SCORED_ON_LATER_ROWS: _ClassVar[ScoredOn]
    SCORED_ON_GIVEN_ROWS: _ClassVar[ScoredOn]
SCORED_ON_UNSPECIFIED: ScoredOn
SCORED_ON_TRAINING_ROWS: ScoredOn
SCORED_ON_VALIDATION_ROWS: ScoredOn
SCORED_ON_VALIDATION_TABLE: ScoredOn
SCORED_ON_NEW_ENTITIES: ScoredOn
SCORED_ON_LATER_ROWS: ScoredOn
SCORED_ON_GIVEN_ROWS: ScoredOn

class Metrics(_message.Message):
    __slots__ = ("accuracy", "balanced_accuracy", "log_loss", "roc_auc", "rmse", "mae", "r2", "precision", "recall", "f1", "average_precision")
    ACCURACY_FIELD_NUMBER: _ClassVar[int]
    BALANCED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    LOG_LOSS_FIELD_NUMBER: _ClassVar[int]
    ROC_AUC_FIELD_NUMBER: _ClassVar[int]
    RMSE_FIELD_NUMBER: _ClassVar[int]
    MAE_FIELD_NUMBER: _ClassVar[int]
    R2_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    F1_FIELD_NUMBER: _ClassVar[int]
    AVERAGE_PRECISION_FIELD_NUMBER: _ClassVar[int]
    accuracy: float
    balanced_accuracy: float
    log_loss: float
    roc_auc: float
    rmse: float
    mae: float
    r2: float
    precision: float
    recall: float
    f1: float
    average_precision: float
    def __init__(self, accuracy: _Optional[float] = ..., balanced_accuracy: _Optional[float] = ..., log_loss: _Optional[float] = ..., roc_auc: _Optional[float] = ..., rmse: _Optional[float] = ..., mae: _Optional[float] = ..., r2: _Optional[float] = ..., precision: _Optional[float] = ..., recall: _Optional[float] = ..., f1: _Optional[float] = ..., average_precision: _Optional[float] = ...) -> None: ...

class ThresholdScore(_message.Message):
    __slots__ = ("threshold", "flagged", "precision", "recall", "f1")
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    FLAGGED_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    F1_FIELD_NUMBER: _ClassVar[int]
    threshold: float
    flagged: float
    precision: float
    recall: float
    f1: float
    def __init__(self, threshold: _Optional[float] = ..., flagged: _Optional[float] = ..., precision: _Optional[float] = ..., recall: _Optional[float] = ..., f1: _Optional[float] = ...) -> None: ...

class CalibrationBin(_message.Message):
    __slots__ = ("predicted", "actual", "row_count")
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    predicted: float
    actual: float
    row_count: int
    def __init__(self, predicted: _Optional[float] = ..., actual: _Optional[float] = ..., row_count: _Optional[int] = ...) -> None: ...

class TargetEvaluation(_message.Message):
    __slots__ = ("name", "metrics", "baseline", "classes", "confusion", "actual", "predicted", "times", "positive", "threshold", "thresholds", "calibration")
    NAME_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    CONFUSION_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    name: str
    metrics: Metrics
    baseline: Metrics
    classes: _containers.RepeatedScalarFieldContainer[str]
    confusion: _containers.RepeatedScalarFieldContainer[int]
    actual: _containers.RepeatedScalarFieldContainer[float]
    predicted: _containers.RepeatedScalarFieldContainer[float]
    times: _containers.RepeatedScalarFieldContainer[float]
    positive: str
    threshold: float
    thresholds: _containers.RepeatedCompositeFieldContainer[ThresholdScore]
    calibration: _containers.RepeatedCompositeFieldContainer[CalibrationBin]
    def __init__(self, name: _Optional[str] = ..., metrics: _Optional[_Union[Metrics, _Mapping]] = ..., baseline: _Optional[_Union[Metrics, _Mapping]] = ..., classes: _Optional[_Iterable[str]] = ..., confusion: _Optional[_Iterable[int]] = ..., actual: _Optional[_Iterable[float]] = ..., predicted: _Optional[_Iterable[float]] = ..., times: _Optional[_Iterable[float]] = ..., positive: _Optional[str] = ..., threshold: _Optional[float] = ..., thresholds: _Optional[_Iterable[_Union[ThresholdScore, _Mapping]]] = ..., calibration: _Optional[_Iterable[_Union[CalibrationBin, _Mapping]]] = ...) -> None: ...

class Importance(_message.Message):
    __slots__ = ("column", "importance")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    IMPORTANCE_FIELD_NUMBER: _ClassVar[int]
    column: str
    importance: float
    def __init__(self, column: _Optional[str] = ..., importance: _Optional[float] = ...) -> None: ...

class Evaluation(_message.Message):
    __slots__ = ("rows", "row_count", "metrics", "baseline", "targets", "importances", "version", "findings", "method", "standard_error", "folds", "spread", "others", "trained_row_count", "scored_on", "baseline_method")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    IMPORTANCES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    TRAINED_ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    SCORED_ON_FIELD_NUMBER: _ClassVar[int]
    BASELINE_METHOD_FIELD_NUMBER: _ClassVar[int]
    rows: str
    row_count: int
    metrics: Metrics
    baseline: Metrics
    targets: _containers.RepeatedCompositeFieldContainer[TargetEvaluation]
    importances: _containers.RepeatedCompositeFieldContainer[Importance]
    version: str
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    method: str
    standard_error: Metrics
    folds: _containers.RepeatedCompositeFieldContainer[Metrics]
    spread: Metrics
    others: _containers.RepeatedCompositeFieldContainer[Evaluation]
    trained_row_count: int
    scored_on: ScoredOn
    baseline_method: str
    def __init__(self, rows: _Optional[str] = ..., row_count: _Optional[int] = ..., metrics: _Optional[_Union[Metrics, _Mapping]] = ..., baseline: _Optional[_Union[Metrics, _Mapping]] = ..., targets: _Optional[_Iterable[_Union[TargetEvaluation, _Mapping]]] = ..., importances: _Optional[_Iterable[_Union[Importance, _Mapping]]] = ..., version: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., method: _Optional[str] = ..., standard_error: _Optional[_Union[Metrics, _Mapping]] = ..., folds: _Optional[_Iterable[_Union[Metrics, _Mapping]]] = ..., spread: _Optional[_Union[Metrics, _Mapping]] = ..., others: _Optional[_Iterable[_Union[Evaluation, _Mapping]]] = ..., trained_row_count: _Optional[int] = ..., scored_on: _Optional[_Union[ScoredOn, str]] = ..., baseline_method: _Optional[str] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("code", "message", "columns", "remedies", "serious")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    REMEDIES_FIELD_NUMBER: _ClassVar[int]
    SERIOUS_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    remedies: _containers.RepeatedCompositeFieldContainer[Remedy]
    serious: bool
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., remedies: _Optional[_Iterable[_Union[Remedy, _Mapping]]] = ..., serious: bool = ...) -> None: ...

class Remedy(_message.Message):
    __slots__ = ("condition", "option", "column", "values", "choices")
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    OPTION_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    condition: str
    option: str
    column: str
    values: _containers.RepeatedScalarFieldContainer[str]
    choices: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, condition: _Optional[str] = ..., option: _Optional[str] = ..., column: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., choices: _Optional[_Iterable[str]] = ...) -> None: ...
