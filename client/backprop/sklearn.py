"""scikit-learn estimators that train and predict on a server. Importing this module needs scikit-learn.

    cross_val_score(BackpropClassifier(server="localhost:50051"), X, y)

A fit deletes its dataset and its job. Its model stays if it was given a name; otherwise the estimator holds
the exported model, and the server's copy is deleted with the estimator. A copy made by joblib, in another
process or another month, uploads it again when it first predicts.
"""

import io
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from backprop.client import Client
from backprop.errors import BackpropError, InvalidArgument, NotFound
from backprop.keywords import AnswerOptions
from backprop.prediction import Explanation, Prediction
from backprop.resource import new_request_id
from backprop.wire import Array


class _BackpropEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        server: str | None = None,
        model: str | None = None,
        preset: str | None = None,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        batch_size: int | str | None = None,
        epochs: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        members: int | None = None,
        dtype: str | None = None,
        time: str | int | None = None,
        series: str | int | Sequence[str | int] | None = None,
        horizon: int | str | None = None,
        group: str | int | None = None,
        split: str | None = None,
        folds: int | None = None,
        budget: float | str | None = None,
        trials: int | None = None,
        ranges: dict[str, Any] | None = None,
        positive: Any = None,
        optimize: str | None = None,
        random_state: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        """`options` holds any other keywords of `Client.train`. Credentials come from the environment."""
        self.server = server
        self.model = model
        self.preset = preset
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.members = members
        self.dtype = dtype
        self.time = time
        self.series = series
        self.horizon = horizon
        self.group = group
        self.split = split
        self.folds = folds
        self.budget = budget
        self.trials = trials
        self.ranges = ranges
        self.positive = positive
        self.optimize = optimize
        self.random_state = random_state
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check(self, X: Any, *, reset: bool) -> Any:
        """Validate X. A DataFrame is sent unchanged, with its dtypes. Anything else must be numeric."""
        if reset:
            self._has_named_columns = hasattr(X, "columns")
        if self._has_named_columns and hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )

    def _check_target(self, X: Any, y: Any, **rules: Any) -> Array:
        """Validate y. Call it before `_check`, because it resets the feature names of an earlier fit."""
        checked: Array = validate_data(self, y=y, **rules)
        check_consistent_length(X, checked)
        return checked

    def _train(self, X: Any, y: Array, sample_weight: Any, task: str, **overrides: Any) -> None:
        options = self.get_params()
        server = options.pop("server")
        name = options.pop("model")
        state = options.pop("random_state")
        extra_options = options.pop("options") or {}
        if state is not None:
            options["seed"] = state if isinstance(state, int) else check_random_state(state).randint(2**31)
        if sample_weight is not None:
            options["weight"] = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if not options["weight"].any():
                raise InvalidArgument("sample_weight must hold a weight above zero", "sample_weight")

        options |= {**extra_options, **overrides}
        if y.dtype.kind in "OU":  # Labels stay as they are written, even "N/A", or "a" beside "A".
            options["kinds"] = {**(options.get("kinds") or {}), "target": "category"}

        with Client(server) as bp, ExitStack() as cleanup:
            job = bp.train(X, y, model=name or _scratch_name(), task=task, separate=True, **options)
            cleanup.callback(_quietly, bp.datasets.delete, job.dataset)
            cleanup.callback(_quietly, bp.jobs.delete, job)
            cleanup.callback(_quietly, job.cancel)
            version = job.wait()
            self.evaluation_ = version.evaluation.to_dict() if version.evaluation else None
            self.findings_ = [str(finding) for finding in job.findings]
            self.version_ = version.name if name else None
            self._remote = _RemoteModel(server, version.name, is_scratch=not name)
            if not name:
                with tempfile.TemporaryDirectory() as folder:
                    version.export(file := Path(folder, "model.safetensors"))
                    self._remote.exported = file.read_bytes()

    def explain(self, X: Any) -> Explanation:
        """Each column's contribution to each row's prediction, as `Client.explain` gives it."""
        explanation = self._predict(X, explain=True).explanation
        assert explanation is not None
        return explanation

    def _predict(self, X: Any, **options: Unpack[AnswerOptions]) -> Prediction:
        check_is_fitted(self, "version_")
        X = self._check(X, reset=False)
        return self._remote.predict(X, **options)


class BackpropClassifier(ClassifierMixin, _BackpropEstimator):  # type: ignore[misc]
    """Predicts one of two or more labels."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        labels = self._check_target(X, y)
        X = self._check(X, reset=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InvalidArgument("y holds only one class, and a classifier needs two or more", "y")
        positive = (self.options or {}).get("positive", self.positive)
        if positive is not None and not self.model:
            if positive not in self.classes_.tolist():
                raise InvalidArgument(
                    f"positive must be one of the classes in y, not {positive!r}", "positive"
                )
            positive = self.classes_.tolist().index(positive)
        # Other clients can call a named model, so it is trained on the labels instead of their indexes.
        self._train(X, labels if self.model else codes, sample_weight, "classification", positive=positive)
        return self

    def predict_proba(self, X: Any) -> Array:
        answer = self._predict(X)
        # A class whose rows all had weight 0 is unknown to the model.
        probabilities = np.zeros((len(answer), len(self.classes_)))
        probabilities[:, self._class_indexes(answer)] = answer.probabilities
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> Array:
        """The most probable class or, if the model has a decision threshold, the class that it selects."""
        answer = self._predict(X)
        labels: Array = self.classes_[self._class_indexes(answer)][answer.targets[0].codes]
        return labels

    def _class_indexes(self, answer: Prediction) -> list[int]:
        """The index in `classes_` of each of the model's classes."""
        known = self.classes_.tolist() if self.version_ else range(len(self.classes_))
        indexes = {key: index for index, label in enumerate(known) for key in (str(label).strip(), label)}
        spellings = zip(answer.classes, answer.targets[0].class_names, strict=True)
        return [indexes[label if label in indexes else name] for label, name in spellings]


class BackpropRegressor(RegressorMixin, _BackpropEstimator):  # type: ignore[misc]
    """Predicts one number, or several."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        targets = self._check_target(X, y, multi_output=True, y_numeric=True)
        self._train(self._check(X, reset=True), targets.astype(np.float64), sample_weight, "regression")
        self._target_shape = targets.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        return self._shaped(self._predict(X).values)

    def predict_interval(self, X: Any, interval: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper bounds of a prediction interval whose coverage is `interval`."""
        answer = self._predict(X, interval=interval)
        return self._shaped(answer.lower), self._shaped(answer.upper)

    def _shaped(self, values: Any) -> Array:
        return np.asarray(values, np.float64).reshape(-1, *self._target_shape)


class _RemoteModel:
    """A version on a server. A scratch version is deleted with this object; each copy uploads its own."""

    def __init__(self, server: str | None, version: str, is_scratch: bool) -> None:
        self.server = server
        self.exported = b""
        self._version: str | None = version
        self._client: Client | None = None
        if is_scratch:
            self._delete_with_self(version)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": None, "_version": None if self.exported else self._version}

    def predict(self, rows: Any, **options: Unpack[AnswerOptions]) -> Prediction:
        if self._client is None:
            self._client = Client(self.server)
        bp = self._client
        if self._version:
            try:
                return bp.predict(self._version, rows, **options)
            except NotFound:
                if not self.exported:  # With an export at hand, a deleted version is uploaded again below.
                    raise
        self._version = bp.models.import_file(io.BytesIO(self.exported), model=_scratch_name()).name
        self._delete_with_self(self._version)
        return bp.predict(self._version, rows, **options)

    def _delete_with_self(self, version: str) -> None:
        weakref.finalize(self, _delete_model, self.server, version.partition("@")[0])


def _scratch_name() -> str:
    return f"sklearn-{new_request_id()[:16]}"


def _delete_model(server: str | None, name: str) -> None:
    with Client(server, timeout=5) as bp:
        _quietly(bp.models.delete, name)


def _quietly(clean_up: Any, *arguments: Any) -> None:
    with suppress(BackpropError):
        clean_up(*arguments)
