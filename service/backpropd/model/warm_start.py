"""Prepares a trained model for a warm start, by adding new categories, classes and ranges of numbers.

Its answers to old rows change only by the new classes' small share, and by the loss of any target statistics
of too few rows.
"""

from itertools import pairwise

import numpy as np

from backprop.wire import Array
from backpropd.model.encoders.numbered_categories import NumberedCategories, with_new_values
from backpropd.model.encoders.target_encoding import without_rare_values
from backpropd.model.heads import head_for
from backpropd.model.inputs.encoding import Channels
from backpropd.model.networks.architecture import without_layers
from backpropd.model.predictors import NetworkPredictor
from backpropd.model.stored import Tensors, as_array
from backpropd.model.training_data.chunks import chunks, read_column
from backpropd.model.training_data.disclosure import FEWEST_ROWS
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.network import MAX_DIRECT_OUTPUTS
from backpropd.tables.frame import has_numbers

_FEWEST_FOR_KNOTS = 3
_MAX_KNOTS = 512
_NEW_CLASS_LOGIT_GAP = 3.0  # a new class starts this far below the others, in log odds


def warm_started(source: NetworkPredictor, rows: TrainingRows) -> NetworkPredictor:
    """`rows.signature` has the source's levels first. The result has as many members as the spec."""
    tensors = source.with_members(source.members[: rows.spec.members]).tensors()
    tensors |= {"signature": as_array(rows.signature), "spec": as_array(without_layers(rows.spec))}
    tensors = _with_new_numbered_categories(tensors, rows)
    channels = Channels(rows.signature.inputs, tensors)
    features = source.encoding.features
    counts = [np.zeros(count + 2, np.int64) for count in channels.level_counts]
    ends = features.knots[features.knot_starts[:-1]], features.knots[features.knot_starts[1:] - 1]
    outside: list[list[Array]] = [[np.zeros(0)] for _ in features.curved]
    for run, chunk in chunks(rows.frame, channels.fields):
        numbers, codes = (block[rows.weights[run] > 0] for block in channels.read(chunk)[:2])
        for column, count in enumerate(counts):
            count += np.bincount(codes[:, column] + 2, minlength=len(count))
        curved = numbers[:, features.curved]
        beyond = (curved < ends[0]) | (curved > ends[1])
        for index in np.flatnonzero(beyond.any(axis=0)).tolist():
            outside[index].append(curved[beyond[:, index], index])
    _add_categories(tensors, source, counts)
    _add_knots(tensors, source, [np.concatenate(values) for values in outside], int((rows.weights > 0).sum()))
    _add_classes(tensors, source, rows)
    return NetworkPredictor.from_tensors(without_rare_values(tensors))


def _with_new_numbered_categories(tensors: Tensors, rows: TrainingRows) -> Tensors:
    fields = list(filter(has_numbers, rows.signature.inputs))
    seen = {}
    for column, known in NumberedCategories(len(fields), tensors).values.items():
        values = read_column(rows.frame, fields[column])[rows.weights > 0]
        seen[column] = np.union1d(known, values[~np.isnan(values)])
    return with_new_values(tensors, seen)


def _add_categories(tensors: Tensors, source: NetworkPredictor, counts: list[Array]) -> None:
    """A category that is now common gets a row of its own, which starts as that of an unseen one."""
    features = source.encoding.features
    table = tensors["categories"]
    lookups = []
    copied = list[int]()
    for (start, end), count in zip(pairwise(features.lookup_starts), counts, strict=True):
        unseen = int(features.lookup[start])
        lookup = np.r_[features.lookup[start:end], np.full(len(count) - (end - start), unseen, np.int32)]
        new = 1 + np.flatnonzero((lookup[1:] == unseen) & (count[1:] >= FEWEST_ROWS))
        lookup[new] = table.shape[1] + len(copied) + np.arange(len(new))
        copied += [unseen] * len(new)
        lookups.append(lookup)
    padded = np.pad(table, ((0, 0), (0, 1), (0, 0)))  # row -1 is zeros
    tensors["categories"] = np.concatenate([table, padded[:, np.array(copied, np.intp)]], axis=1)
    tensors["inputs.lookup"] = np.concatenate([np.zeros(0, np.int32), *lookups])
    tensors["inputs.lookup_starts"] = np.cumsum([0, *map(len, lookups)], dtype=np.int32)


def _add_knots(tensors: Tensors, source: NetworkPredictor, outside: list[Array], row_count: int) -> None:
    """Extends each piecewise-linear embedding flat through new knots. See `nn.embedding` for its rows."""
    features = source.encoding.features
    width = source.network.width
    weights = tensors["layer0.weights"]
    biases = tensors["layer0.biases"].copy()
    if not len(outside) or not biases.size:
        return
    knots = []
    rises = []
    curves = []
    for index, (start, end) in enumerate(pairwise(features.knot_starts)):
        own = features.knots[start:end]
        span = slice(start + index, end + index + 1)
        bins_per_row = source.spec.bins / row_count if len(own) < _MAX_KNOTS else 0
        values = outside[index]
        below = _knots_among(values[values < own[0]], bins_per_row)
        above = _knots_among(values[values > own[-1]], bins_per_row)
        rise = tensors["rises"][:, span]
        value = tensors["curves"][:, span]
        padding = ((0, 0), (len(below), len(above)), (0, 0))
        extended = np.pad(value[:, 1:], padding, mode="edge")
        # An embedding is centred on its knots' mean, which moves. The first layer's biases make up for that.
        shift = extended.mean(axis=1, keepdims=True)
        if not len(below) and not len(above):
            shift[:] = 0
        first = weights.shape[1] - (len(outside) - index) * width
        biases += shift @ weights[:, first : first + width]
        knots.append(np.concatenate([below, own, above]))
        curves += [value[:, :1] - shift, extended - shift]
        rises += [rise[:, :1] - shift, rise[:, 1:2], np.pad(rise[:, 2:], padding)]
    tensors["rises"] = np.concatenate(rises, axis=1)
    tensors["curves"] = np.concatenate(curves, axis=1)
    tensors["inputs.knots"] = np.concatenate(knots)
    tensors["layer0.biases"] = biases
    tensors["inputs.knot_starts"] = np.cumsum([0, *map(len, knots)], dtype=np.int32)


def _knots_among(values: Array, bins_per_row: float) -> Array:
    bins = round(len(values) * bins_per_row) if len(values) >= _FEWEST_FOR_KNOTS else 0
    if not bins:
        return values[:0]
    return np.unique(np.quantile(values.clip(-1e150, 1e150), np.linspace(0, 1, bins + 1), method="nearest"))


def _add_classes(tensors: Tensors, source: NetworkPredictor, rows: TrainingRows) -> None:
    classes = len(rows.signature.targets[0].levels)
    last = f"layer{len(source.network.layers) - 1}"
    if not head_for(rows.spec).takes_new_classes or classes == len(source.head.scale):
        return
    for name, start in ((f"{last}.weights", 0.0), (f"{last}.biases", -_NEW_CLASS_LOGIT_GAP)):
        tensors[name] = _widened(tensors[name], classes, start)
    if source.network.text.direct:
        embedded, direct = np.split(tensors["terms"], [source.network.text.width], axis=2)
        direct = _widened(direct, classes, 0.0) if classes <= MAX_DIRECT_OUTPUTS else direct[..., :0]
        tensors["terms"] = np.concatenate([embedded, direct], axis=2)
    used = rows.weights > 0
    class_weights = np.bincount(rows.targets[0][used], rows.weights[used], classes)
    prior = class_weights / rows.weights.sum(dtype=np.float64)
    tensors["activations"] = np.r_[tensors["activations"][:-1], rows.spec.output_activation].astype(np.int32)
    tensors |= {
        "targets.offset": np.zeros(classes),
        "targets.scale": np.ones(classes),
        "targets.prior": prior,
    }


def _widened(old: Array, classes: int, start: float) -> Array:
    if old.shape[2] == 1:  # sigmoid(z) is the second of softmax(-z/2, z/2)
        old = np.concatenate([-old / 2, old / 2], axis=2)
    new = np.repeat(old.mean(axis=2, keepdims=True) + start, classes - old.shape[2], axis=2)
    return np.concatenate([old, new], axis=2)
