"""Finds two codes of a column that have changed places, by how they go with other columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.decisions import Profile

_SURE = 12  # chance gives a log likelihood ratio above it less than once in e¹² times


class Swap(NamedTuple):
    channel: int
    bins: tuple[int, int]
    score: float  # on the scale of a population stability index
    partner: int  # the channel that shows it best


class _Side(NamedTuple):
    """A pair's table, with a row for each bin of one of its channels."""

    partner: int
    logs: Array  # of the chance of each of the partner's bins, in training
    observed: Array


def swaps(profile: Profile, joint: Array, moved: Sequence[bool], rows: int, least: float) -> Iterator[Swap]:
    """The likeliest first. Each is undone before the next is sought, so that its partners are not blamed.

    A channel whose own counts have `moved` is no witness.
    """
    sides, trained = defaultdict[int, list[_Side]](list), int(profile.expected[0].sum())
    for (first, second, then), (_, _, now) in zip(
        profile.pairs.tables(profile.joint), profile.pairs.tables(joint.copy()), strict=True
    ):
        if not moved[second]:
            sides[first].append(_Side(second, _log_shares(then + 0.5), now))
        if not moved[first]:
            sides[second].append(_Side(first, _log_shares(then.T + 0.5), now.T))
    suspects = {channel for channel in sides if profile.coded[channel]}
    while suspects:
        gain, channel, a, b = max(_best_swap(channel, sides[channel], profile) for channel in suspects)
        if gain * trained / (trained + rows) < _SURE or 2 * gain / rows < least:
            return
        suspects.remove(channel)
        own = sides[channel]
        misfits = [_misfit(side.observed[[a, b]], side.logs[[a, b]]) for side in own]
        if gain > sum(misfits) / 2:  # or else much more has changed than a swap would explain
            first, second = np.flatnonzero(profile.expected[channel])[[a, b]].tolist()
            yield Swap(channel, (first, second), 2 * gain / rows, own[int(np.argmax(misfits))].partner)
            for side in own:
                side.observed[[a, b]] = side.observed[[b, a]]


def _best_swap(channel: int, sides: list[_Side], profile: Profile) -> tuple[float, int, int, int]:
    """How much likelier the rows would be with two of the channel's bins swapped, and those bins."""
    fits = np.sum([side.observed @ side.logs.T for side in sides], axis=0)  # of one bin's rows as another's
    gains, allowed = (
        fits - fits.diagonal()[:, None],
        np.flatnonzero(profile.expected[channel]) > 1,
    )  # not blank or rare
    # The rows of each bin have to look like those of the other.
    gains = (gains + gains.T) * np.outer(allowed, allowed) * ((gains >= 0) & (gains.T >= 0))
    a, b = divmod(int(gains.argmax()), len(gains))
    return float(gains[a, b]), channel, a, b


def _log_shares(counts: Array) -> Array:
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)))


def _misfit(observed: Array, logs: Array) -> float:
    return float((observed * (_log_shares(observed + 1e-9) - logs)).sum())
