from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.nn import bags, network
from backpropd.nn.activation import LINEAR, TANH
from backpropd.nn.fast.jit import DTYPES
from backpropd.nn.learner import TERM_EMBEDDING_RATE
from backpropd.nn.terms import TERMS_PER_CHARACTER, count_terms, index_of, weigh_terms
from tests.nn.networks import Toy


def counted(*texts, with_ngrams=True):
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    starts = np.cumsum([0, *map(len, texts)])
    room = TERMS_PER_CHARACTER * len(points) + len(texts)
    terms = np.zeros(room + 8, np.uint32)
    counts = np.zeros(room, np.float32)
    count_terms[DTYPES[0]](points, starts, with_ngrams, np.empty(2 * room, np.int32), terms, counts)
    assert not terms[room:].any()
    return starts, terms, counts


def terms_of(text, with_ngrams=True):
    starts, terms, counts = counted(text, with_ngrams=with_ngrams)
    return dict(zip(terms[: starts[1]].tolist(), counts.tolist(), strict=False))


def test_hashes_never_change():
    golden = (
        "67b970a9 3366ed92 1fa33099 26e99998 ea7e5321 1ab4e426 d28f4694 9530de16 1dea3c0d 28bd4ad3 8cf90db3"
    )
    assert list(terms_of("née 東!")) == [int(term, 16) for term in golden.split()]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("it's  fine,\nreally!", ["it", "'", "s", "fine", ",", "really", "!"]),
        ("東京タワー2台", ["東", "京", "タ", "ワ", "ー", "2", "台"]),
        ("बहुत अच्छा।", ["बहुत", "अच्छा", "।"]),
        ("هل هو جيد؟", ["هل", "هو", "جيد", "؟"]),
        ("очень—хорошо👍\ufe0f", ["очень", "—", "хорошо", "👍"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert terms_of(text) == terms_of(" ".join(words))
    assert sum(terms_of(text, with_ngrams=False).values()) == 2 * len(words)  # words, pairs and the whole


def test_a_script_without_spaces_always_gets_character_ngrams():
    first, second = (
        terms_of(text, with_ngrams=False) for text in ("อาหารร้านนี้อร่อยมากที่สุด", "ขนมที่บ้านของเธออร่อยมาก")
    )
    assert len(first.keys() & second.keys()) >= 10


@given(st.lists(st.text("abc ", max_size=30), min_size=1, max_size=4))
def test_terms_are_words_pairs_and_runs_of_letters(texts):
    starts, _, counts = counted(*texts)
    for text, start, end in zip(texts, starts, starts[1:], strict=False):
        words = text.split()
        padded = [f" {word} " for word in words if len(word) > 1]
        runs = [("run", word[i : i + n]) for word in padded for n in (3, 4) for i in range(len(word) - n + 1)]
        expected = [*words, *pairwise(words), *runs, None]
        assert sorted(counts[start:end]) == sorted(map(expected.count, set(expected)))


@given(st.lists(st.text(max_size=40), min_size=1, max_size=4), st.integers(1, 4))
def test_any_texts_get_tf_idf_weights_of_their_known_terms(texts, step):
    starts, terms, weights = counted(*texts)
    vocabulary = np.unique(terms[: starts[-1]])[::step].copy()
    idf = np.linspace(1, 9, len(vocabulary), dtype=np.float32)
    weigh_terms[DTYPES[0]](vocabulary, index_of(vocabulary), idf, starts, terms, weights)
    for text, start, end in zip(texts, starts, starts[1:], strict=False):
        own = terms_of(text)
        counts = np.array([own.get(term, 0) for term in vocabulary.tolist()])
        expected = (1 + np.log(counts.clip(1))) * idf * (counts > 0)
        found = np.bincount(terms[start:end].astype(int), weights[start:end], len(vocabulary))
        np.testing.assert_allclose(found, expected / (np.linalg.norm(expected) or 1), atol=1e-6)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    dropout=st.sampled_from([0.0, 0.4]),
    table=st.sampled_from([{}, {"levels": 4}, {"levels": 4, "knots": (3,), "width": 2}]),
    layers=st.sampled_from([[(3, TANH, True), (2, LINEAR, True)], [(2, LINEAR, False)]]),
)
def test_terms_take_an_adagrad_step_on_their_true_gradient(seed, dropout, table, layers):
    toy = Toy(2, layers, rows=4, seed=seed, text_width=3, **table)
    slopes = toy.numerical_gradient(text_dropout=dropout)
    steps = toy.gradient(text_dropout=dropout)
    text = toy.network.text
    np.testing.assert_allclose(steps[: text.start], slopes[: text.start], atol=1e-7, rtol=1e-6)

    gradient = network.term_table(toy.network, slopes) * len(toy.rows)  # each term is in one row
    rates = np.where(np.arange(text.width + text.direct) < text.width, TERM_EMBEDDING_RATE, 1)
    expected = rates * gradient / (abs(gradient) + bags.DAMPING)
    np.testing.assert_allclose(network.term_table(toy.network, steps), expected, atol=1e-6)
    assert gradient.any(axis=1).all() if not dropout else gradient.any()


def test_term_dropout_drops_its_share():
    toy = Toy(0, [(1, LINEAR, True)], rows=1000, text_width=1)
    moved = network.term_table(toy.network, toy.gradient(text_dropout=0.25)).any(axis=1)
    assert moved.mean() == pytest.approx(0.75, abs=0.02)
