"""Free text, and categories that are read as text, as tf-idf bags of words and character n-grams."""

import string
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.counted_terms import TERM_CACHE_BYTES, TEXTS_AT_ONCE, counted_runs
from backpropd.model.encoders.encoder import Encoder, Measure
from backpropd.model.encoders.estimates import EncoderMemory, InputCounts, TableSize
from backpropd.model.encoders.text_columns import NOT_KEPT, reads_text
from backpropd.model.stored import Tensors, array, prefixed, require, within
from backpropd.model.training_data.chunks import read_texts
from backpropd.model.training_data.disclosure import FEWEST_ROWS
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.fast.jit import DTYPES
from backpropd.nn.network import MAX_DIRECT_OUTPUTS, NO_BAGS, Bags
from backpropd.nn.terms import index_of, weigh_terms
from backpropd.tables.frame import Frame, has_texts

_LONGEST_WITH_NGRAMS = 200  # mean length. In longer texts, n-grams are slow and outweigh the words.
_TABLE_VALUES = 2**21
_MAX_SAMPLED = 2**24  # terms from which a vocabulary is chosen
_CHECKED_CHARACTERS = 64  # enough to tell a text's language
_LEAST_KNOWN = 1 / 8  # of the words and their pairs: about a quarter of the words
_WITHOUT_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def most_terms(width: int, outputs: int) -> int:
    """The size of all of a model's vocabularies together."""
    direct = outputs if outputs <= MAX_DIRECT_OUTPUTS else 0
    return _TABLE_VALUES // max(16, width + direct)


class Text(Encoder):
    """Each column has a vocabulary of its own, and they lie one after another in the table of terms."""

    kinds = frozenset({pb.COLUMN_KIND_TEXT})

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.fields = list(filter(has_texts, fields))
        self._vocabularies = [_Vocabulary(tensors, _prefix(index)) for index in range(len(self.fields))]
        self.term_count = sum(len(own.terms) for own in self._vocabularies)

    @classmethod
    def why_unused(cls, spec: pb.TrainingSpec, column: pb.Column) -> str:
        if not reads_text(spec):
            return "free text, which needs a text_embedding"
        return "" if column.texts_kept else NOT_KEPT

    @classmethod
    def is_enabled(cls, spec: pb.TrainingSpec) -> bool:
        return spec.text_embedding > 0

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        return InputCounts(texts=len(spec.spelled) + sum(column.kind in cls.kinds for column in columns))

    @classmethod
    def memory(cls, spec: pb.TrainingSpec, table: TableSize) -> EncoderMemory:
        # A character of a stored text makes up to two terms, of eight bytes each.
        bags = min(16 * table.stored_bytes, 2**14 * table.texts * table.all_rows)
        spelled = [column for column in table.columns if column.name in spec.spelled]
        if len(spelled) == table.texts:  # a category's rows share one bag; rare ones may be twice as long
            bags = min(bags, sum(32 * max(map(len, each.levels)) * each.distinct for each in spelled))
        return EncoderMemory(fit_bytes=bags, job_bytes=bags + min(bags, TERM_CACHE_BYTES))

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        fields = list(filter(has_texts, rows.signature.inputs))
        tensors = Tensors()
        outputs = sum(
            len(target.levels) if len(target.levels) > 2 else 1 for target in rows.signature.targets
        )
        room = most_terms(rows.spec.text_embedding, outputs)
        for index, field in enumerate(fields):
            codes, levels = read_texts(rows.frame, field)
            share = room // (len(fields) - index)
            learnt = _learn_vocabulary(codes[rows.weights > 0], levels, share)
            tensors |= prefixed(_prefix(index), learnt)
            room -= len(learnt["terms"])
        return tensors

    def measures(self) -> list[Measure]:
        return [
            Measure(
                field,
                "characters long",
                partial(_lengths, field.name),
                partial(_has_blanks, field.name),
                partial(_is_unknown, field.name, vocabulary),
            )
            for field, vocabulary in zip(self.fields, self._vocabularies, strict=True)
            if field.kind in self.kinds
        ]

    def tensors(self) -> Tensors:
        return {name: values for own in self._vocabularies for name, values in own.tensors.items()}

    def bags(self, frames: Sequence[Frame]) -> Bags:
        """For the rows of these frames in turn. Rows that share a code share a bag."""
        if not self.fields:
            return NO_BAGS
        of_rows = np.empty((sum(frame.row_count for frame in frames), len(self.fields)), np.int32)
        starts = [NO_BAGS.starts]
        terms = [NO_BAGS.terms]
        weights = [NO_BAGS.weights]
        bags = first_term = 0
        for column, (field, vocabulary) in enumerate(zip(self.fields, self._vocabularies, strict=True)):
            row = 0
            for frame in frames:
                codes, levels = read_texts(frame, field)
                used, which = np.unique(codes, return_inverse=True) if len(codes) > 1 else (codes, 0)
                of_rows[row : row + len(codes), column] = bags + which
                row = row + len(codes)
                bags = bags + len(used)
                for own_starts, own_terms, own_weights in vocabulary.weigh(used, levels):
                    starts.append(own_starts[1:] + starts[-1][-1])
                    terms.append(own_terms + np.uint32(first_term))
                    weights.append(own_weights.copy())
            first_term += len(vocabulary.terms)
        return Bags(of_rows, np.concatenate(starts), np.concatenate(terms), np.concatenate(weights))


class _Vocabulary:
    def __init__(self, tensors: Tensors, prefix: str) -> None:
        kinds = {"terms": np.uint32, "rarities": np.float32, "spelled": np.bool_}
        self.tensors = {
            prefix + name: array(tensors, prefix + name, kind).copy() for name, kind in kinds.items()
        }
        self.terms, self._idf, with_ngrams = self.tensors.values()
        require((self.terms[1:] > self.terms[:-1]).all() and len(with_ngrams) == 1, prefix + "terms")
        require(len(self._idf) == len(self.terms) and within(self._idf, 1, 100), prefix + "rarities")
        self._with_ngrams = bool(with_ngrams[0])
        self._index = index_of(self.terms)

    def weigh(self, codes: Array, levels: Sequence[str]) -> Iterator[tuple[Array, Array, Array]]:
        for _, starts, terms, weights in counted_runs(codes, levels, self._with_ngrams):
            weigh_terms[DTYPES[0]](self.terms, self._index, self._idf, starts, terms, weights)
            yield starts, terms[: starts[-1]], weights[: starts[-1]]

    def knows_few_words(self, texts: Sequence[str]) -> Array:
        """By each text's first words. N-grams and punctuation are left out, since languages share those."""
        beginnings = list(map(_first_words, texts))
        knows_few = np.empty(len(texts), np.bool_)
        for run, starts, terms, weights in counted_runs(np.arange(len(texts)), beginnings, False):
            found = starts[1:] - starts[:-1] - 1  # one term is the whole text
            weigh_terms[DTYPES[0]](self.terms, self._index, self._idf, starts, terms, weights)
            knows_few[run] = starts[1:] - starts[:-1] < _LEAST_KNOWN * found
        return knows_few


def use_text_kernels() -> None:
    codes = np.zeros(1, np.int32)
    levels = ["a text"]
    next(_Vocabulary(_learn_vocabulary(codes, levels, 1), "").weigh(codes, levels))


def _lengths(name: str, frame: Frame) -> Array:
    codes, levels = frame.texts[name]
    return np.array([len(levels[code]) if code >= 0 else np.nan for code in codes.tolist()])


def _first_words(text: str) -> str:
    """Bytes are translated seven times as fast as a string, and every call's texts come through here."""
    return text[:_CHECKED_CHARACTERS].encode(errors="replace").translate(_WITHOUT_PUNCTUATION).decode()


def _is_unknown(name: str, vocabulary: _Vocabulary, frame: Frame) -> Array:
    codes, levels = frame.texts[name]
    return vocabulary.knows_few_words([levels[code] if code >= 0 else "" for code in codes.tolist()])


def _has_blanks(name: str, frame: Frame) -> bool:
    return bool((frame.texts[name].codes < 0).any())


def _prefix(index: int) -> str:
    return f"inputs.text{index}."


def _learn_vocabulary(codes: Array, levels: Sequence[str], size: int) -> Tensors:
    """The terms that the most rows have, each with its inverse document frequency."""
    used, repeats = np.unique(codes, return_counts=True)
    order = np.random.default_rng(0).permutation(len(used))  # so that any first part is a fair sample
    used = used[order]
    repeats = repeats[order].astype(np.uint64)
    lengths = [len(levels[code]) for code in used[:TEXTS_AT_ONCE].tolist() if code >= 0]
    with_ngrams = sum(lengths) <= _LONGEST_WITH_NGRAMS * len(lengths)
    pairs = []
    row_count = 0
    sampled = 0
    for run, starts, terms, _ in counted_runs(used, levels, with_ngrams):
        pairs.append(terms[: starts[-1]].astype(np.uint64) << 32 | repeats[run].repeat(np.diff(starts)))
        row_count = row_count + int(repeats[run].sum())
        sampled = sampled + starts[-1]
        if sampled > _MAX_SAMPLED:
            break
    ordered = np.sort(np.concatenate(pairs))  # a term in the high half, its text's rows in the low
    terms = (ordered >> 32).astype(np.uint32)
    firsts = np.flatnonzero(np.r_[True, terms[1:] != terms[:-1]])
    rows = np.add.reduceat(ordered & 0xFFFFFFFF, firsts).astype(np.int64)
    common = np.flatnonzero(rows >= min(FEWEST_ROWS, row_count // 20))
    kept = np.sort(common[np.argsort(-rows[common], kind="stable")[:size]])
    idf = 1 + np.log((1 + row_count) / (1 + rows[kept]))
    return {
        "terms": terms[firsts[kept]],
        "rarities": idf.astype(np.float32),
        "spelled": np.array([with_ngrams]),
    }
