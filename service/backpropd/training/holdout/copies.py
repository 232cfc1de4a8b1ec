"""Rows that are copies of one another, as after oversampling: exactly, or with some cells nudged."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.evaluation.entity_keys import agreement, mates_of
from backpropd.evaluation.row_hashes import CellHasher, hashed_fields, row_hashes
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.encoded_target import encode_targets
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.holdout.entities import Groups
from backpropd.training.holdout.splits import subsample

_SAMPLE_CELLS = 2**21
_FEWEST_COLUMNS = 4  # with fewer, rows lie close together by chance
_MAX_CELLS = 2**22
_PROBES = 64
_NEIGHBOURS = 12  # the last one's distance is ordinary, even for a row with several copies
_NEAR = 0.3  # of that distance
_FARTHEST = 0.5  # in one column
_LEAST_SHARE = 0.15  # of the rows
_MAX_COPIES = 30


def exact_copies(examples: Examples) -> Groups | None:
    fields = hashed_fields(examples.signature.inputs)
    rows = examples.usable[: _SAMPLE_CELLS // len(fields)]
    cells = CellHasher(fields)(gather(examples.frames[0], fields, rows))
    order = np.random.default_rng(0).permutation(len(rows))
    if not _has_copies(np.asfortranarray(cells[order]), examples.targets[0][rows[order]]):
        return None
    numbers = np.unique(row_hashes(examples.frames[0], fields), return_inverse=True)[1]
    sizes = np.bincount(numbers)
    numbers = _without_large_groups(numbers, 10 * np.median(sizes[sizes > 1]))
    return Groups(numbers, "Copies of a row", copies=True)


def near_copies(examples: Examples) -> Groups | None:
    """Rows that are far nearer to one another than to any others, in their inputs and in their targets."""
    fields = hashed_fields(examples.signature.inputs)
    rows = examples.usable
    if examples.rest:  # no column would tell which of its rows are near those of the sample
        return None
    if len(fields) < _FEWEST_COLUMNS or not _PROBES <= len(rows) <= _MAX_CELLS // len(fields):
        return None
    frame = gather(examples.frames[0], fields, rows)
    points = np.array([_coordinates(frame, field) for field in fields], np.float32)
    radius = _copy_radius(points, encode_targets(examples.targets_of(rows), np.ones(len(rows))))
    if not radius:
        return None
    numbers = len(rows) + np.arange(examples.frames[0].row_count)
    numbers[rows] = _linked(points.T, radius)
    return Groups(_without_large_groups(numbers, _MAX_COPIES), "Rows that are nearly the same")


def _has_copies(cells: Array, target: Array) -> bool:
    """Where rows are equal by nature, new ones will be too. But then their targets differ at times, and
    many more rows are equal in all columns but one."""
    keys = cells.sum(axis=1)
    mates = mates_of(keys)
    if len(mates[0]) < max(2, len(keys) / 200) or agreement(target, mates) < 0.7:
        return False
    distinct = len(keys) - len(mates[0])
    if cells.shape[1] == 1:
        return distinct > len(keys) / 6
    near = [1 - len(np.unique(keys - column)) / distinct for column in cells.T[:: -(-cells.shape[1] // 8)]]
    return sorted(near)[(len(near) - 1) // 2] < 0.05


def _without_large_groups(numbers: Array, most: float) -> Array:
    """A row that is far more common than copies are is so by nature."""
    sizes = np.bincount(numbers)
    return np.where(sizes[numbers] > most, len(sizes) + np.arange(len(numbers)), numbers)


def _coordinates(frame: Frame, field: pb.Field) -> Array:
    """A number's quantile, from 0 to 1. Different categories, and a blank, lie at least 1 apart."""
    if field.name not in frame.number_slots:
        return frame.values(field.name) if field.name in frame.slots else frame.texts[field.name].codes
    values = frame.values(field.name)
    sample = values[:: max(1, len(values) // 64)]
    knots, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if not len(knots):
        return np.zeros(len(values))
    shares = (counts.cumsum() - counts / 2) / counts.sum()
    return np.asarray(np.nan_to_num(np.interp(values, knots, shares), nan=-1))


def _copy_radius(points: Array, targets: Array) -> float:
    """From the neighbours of a few rows: the distance within which rows are copies, or 0 if few rows are."""
    probes = subsample(np.random.default_rng(0), np.arange(points.shape[1]), _PROBES)
    distances = np.zeros((len(probes), points.shape[1]), np.float32)
    part = np.empty_like(distances)
    for column in points:
        np.abs(np.subtract(column, column[probes, None], out=part), out=part)
        distances += np.minimum(part, _FARTHEST, out=part)
    distances[distances == 0] = np.inf  # exact copies have their own test
    neighbours = np.argpartition(distances, [0, _NEIGHBOURS // 2, _NEIGHBOURS], axis=1)[:, : _NEIGHBOURS + 1]
    nearest, ordinary = np.take_along_axis(distances, neighbours[:, [0, -1]], axis=1).T
    has_copy = (nearest < _NEAR * ordinary) & np.isfinite(ordinary)
    if has_copy.mean() < _LEAST_SHARE:
        return 0
    squares = np.square(targets[neighbours] - targets[probes, None]).sum(axis=2)[has_copy]
    ordinary_square = squares[:, _NEIGHBOURS // 2 :].mean()
    # Ordinary neighbours must differ in their targets, or there would be nothing to gain from a copy.
    if squares[:, 0].mean() > ordinary_square / 10 or ordinary_square < targets.var(axis=0).sum() / 4:
        return 0
    return _NEAR * float(np.median(ordinary[has_copy]))


def _linked(points: Array, radius: float) -> Array:
    """The connected components of the rows that lie within the radius of one another."""
    from scipy.sparse import coo_array, csgraph  # slow to import
    from scipy.spatial import KDTree

    distances, neighbours = KDTree(points).query(points, k=4, p=1, distance_upper_bound=radius)
    rows, places = np.nonzero(np.isfinite(distances))
    links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, places])), (len(points),) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1])
