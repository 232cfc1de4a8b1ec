"""A model's encoders together: the one place that knows the order of a network's inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders import ENCODERS
from backpropd.model.encoders.text import Text
from backpropd.model.inputs.features import learn_features, load_features
from backpropd.model.inputs.summary import Summary
from backpropd.model.stored import Tensors, prefixed
from backpropd.model.training_data.chunks import chunks
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.features import Features, encode
from backpropd.nn.network import Inputs, Network
from backpropd.tables.frame import Fields, Frame


class Channels:
    """All encoders' channels, side by side."""

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.fields = Fields(fields)
        self.encoders = [kind(self.fields, tensors) for kind in ENCODERS]
        self.numbers = [channel for encoder in self.encoders for channel in encoder.number_channels]
        self.codes = [channel for encoder in self.encoders for channel in encoder.code_channels]
        [self.text] = [encoder for encoder in self.encoders if isinstance(encoder, Text)]
        self.level_counts = [len(channel.levels) for channel in self.codes]
        self._widths = len(self.fields.number_slots), len(self.fields.code_slots)
        self._number_readers = [encoder.numbers for encoder in self.encoders if encoder.number_channels]
        self._code_readers = [encoder.codes for encoder in self.encoders if encoder.code_channels]

    def read(self, frame: Frame) -> tuple[Array, Array]:
        """New float64 numbers and int32 codes, for a frame of just the model's inputs."""
        if (frame.numbers.shape[1], frame.codes.shape[1]) != self._widths:
            raise ValueError("the frame does not have the model's columns")
        return self._joined(frame, [read(frame) for read in self._number_readers])

    def readers_into(self, numbers: Array, codes: Array) -> Sequence[tuple[Callable[[Frame], Array], Array]]:
        """Each reader of channels, with its own columns of what `read` gives."""
        pairs = []
        for encoder in self.encoders:
            if width := len(encoder.number_channels):
                pairs.append((encoder.numbers, numbers[:, :width]))
                numbers = numbers[:, width:]
            if width := len(encoder.code_channels):
                pairs.append((encoder.codes, codes[:, :width]))
                codes = codes[:, width:]
        return pairs

    def runs(
        self, frame: Frame, training: TrainingRows | None
    ) -> Iterator[tuple[slice, Frame, Array, Array]]:
        """`read` for any frame, a run of rows at a time. `training` is given if it is trained on."""
        encoders = [encoder for encoder in self.encoders if encoder.number_channels]
        readers = [encoder.numbers_in_training(training) for encoder in encoders] if training else []
        for run, chunk in chunks(frame, self.fields):
            both = (
                self._joined(chunk, [read(run, chunk) for read in readers]) if training else self.read(chunk)
            )
            yield run, chunk, *both

    def _joined(self, frame: Frame, numbers: Sequence[Array]) -> tuple[Array, Array]:
        codes = [read(frame) for read in self._code_readers] or [frame.codes[:, :0]]
        return _side_by_side(numbers or [frame.numbers[:, :0]], np.float64), _side_by_side(codes, np.int32)


class Encoding:
    def __init__(self, channels: Channels, features: Features) -> None:
        self.channels = channels
        self.features = features
        self._widths = len(features.scaled) + len(features.flagged), len(channels.codes), len(features.curved)

    @classmethod
    def learn(cls, rows: TrainingRows) -> tuple["Encoding", Array]:
        """The encoding, and the scaled value of each of its knots."""
        learnt: Tensors = {}
        for kind in ENCODERS:
            learnt |= kind.learn(replace(rows, learnt=learnt))
        channels = Channels(rows.signature.inputs, learnt)
        read = ((run, numbers, codes) for run, _, numbers, codes in channels.runs(rows.frame, rows))
        summary = Summary(read, len(channels.numbers), channels.level_counts, rows.weights, rows.spec)
        for block in rows.other_blocks():
            for run, _, numbers, codes in channels.runs(block.frame, block):
                summary.add(numbers, codes, block.weights[run].astype(np.float64))
        flags_gaps = np.array([channel.flags_gaps for channel in channels.numbers], np.bool_)
        features, knot_values = learn_features(summary, flags_gaps, rows.targets, rows.spec)
        return cls(channels, features), knot_values

    @classmethod
    def load(cls, fields: Sequence[pb.Field], tensors: Tensors) -> "Encoding":
        channels = Channels(fields, tensors)
        return cls(channels, load_features(tensors, len(channels.numbers), channels.level_counts))

    def tensors(self) -> Tensors:
        own = {
            name: values for encoder in self.channels.encoders for name, values in encoder.tensors().items()
        }
        return own | prefixed("inputs.", self.features._asdict())

    def encode(
        self, frames: Sequence[Frame], dtype: np.dtype[np.generic], training: TrainingRows | None = None
    ) -> Inputs:
        """The rows of these frames in turn. Each has the model's inputs, and perhaps other columns.

        `training` says which rows of the first are to be trained on.
        """
        inputs = self._allocate(sum(frame.row_count for frame in frames), dtype, frames)
        start = 0
        for index, frame in enumerate(frames):
            for _, chunk, numbers, codes in self.channels.runs(frame, None if index else training):
                run = slice(start, start + chunk.row_count)
                out = Inputs(inputs.dense[run], inputs.codes[run], inputs.positions[run])
                encode[dtype](self.features, numbers, codes, out)
                start += chunk.row_count
        return inputs

    def encode_at_once(self, frame: Frame, dtype: np.dtype[np.generic]) -> Inputs:
        """The same for a small frame of just the model's inputs."""
        inputs = self._allocate(frame.row_count, dtype, [frame])
        encode[dtype](self.features, *self.channels.read(frame), inputs)
        return inputs

    def names(self, network: Network) -> list[str]:
        """What each of the first layer's inputs stands for."""
        features = self.features
        numbers = [channel.name for channel in self.channels.numbers]
        dense = [numbers[column] for column in features.scaled]
        dense += [f"{numbers[column]} is missing" for column in features.flagged]
        texts = _indexed([" + ".join(field.name for field in self.channels.text.fields)], network.text.width)
        if network.embedded:
            categories = _indexed([channel.name for channel in self.channels.codes], network.width)
            return dense + categories + texts + _indexed([numbers[c] for c in features.curved], network.width)
        names = [
            channel.name + ending
            for channel in self.channels.codes
            for ending in (" is unseen", " is missing", *(f"={level}" for level in channel.levels))
        ]
        by_row = dict(zip(features.lookup.tolist(), names, strict=True))
        return [by_row[row] for row in range(network.category_rows)] + dense + texts

    def _allocate(self, rows: int, dtype: np.dtype[np.generic], frames: Sequence[Frame]) -> Inputs:
        """Uninitialized inputs, apart from the frames' bags of terms."""
        dense, codes, curves = self._widths
        return Inputs(
            np.empty((rows, dense), dtype),
            np.empty((rows, codes), np.int32),
            np.empty((rows, curves), dtype),
            self.channels.text.bags(frames),
        )


def _indexed(names: Sequence[str], width: int) -> list[str]:
    return [f"{name}[{index}]" for name in names for index in range(width)]


def _side_by_side(blocks: Sequence[Array], dtype: type[np.generic]) -> Array:
    joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    return joined.astype(dtype, order="C")
