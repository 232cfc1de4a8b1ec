import numpy as np
import pytest

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backprop.wire import decode_tensor
from backpropd.model import Model
from backpropd.model.encoders.text import Text
from backpropd.model.encoders.text_columns import categories_as_text
from backpropd.model.export import to_onnx
from backpropd.model.inspection.trace import trace_model
from backpropd.nn.network import term_table
from backpropd.training.examples import prepare
from backpropd.training.live import LiveNetwork
from tests.training.jobs import LIMITS, Table, codes, run

SCRIPTS = {
    "english": (" ", "the we it was food room staff came left a very again table street", "lovely", "awful"),
    "russian": (" ", "мы это был еда номер снова очень стол улица вечер дом там", "прекрасно", "ужасно"),
    "chinese": ("", "我们 这个 房间 服务 非常 今天 桌子 街道 晚上 朋友 再次 餐厅", "喜欢", "糟糕"),
    "thai": ("", "เรา อาหาร ห้อง พนักงาน มาก วันนี้ โต๊ะ ถนน เพื่อน ร้าน บ้าน เย็น", "อร่อย", "แย่จัง"),
}
QUICK = {"members": 2, "hidden": [16], "epochs": 4}


def reviews(rows=300, seed=0, script="english", **more):
    """One word among ten tells the class."""
    random = np.random.default_rng(seed)
    space, filler, *verdicts = SCRIPTS[script]
    bad = random.integers(0, 2, rows)
    texts = [space.join(random.permutation([*random.choice(filler.split(), 9), verdicts[b]])) for b in bad]
    columns = {"review": texts, "noise": random.normal(size=rows), "y": np.array(["good", "bad"])[bad]}
    return Table(**columns | more)


def accuracy(table, model):
    return np.mean(np.array(table.labels(model)) == table.columns["y"])


@pytest.fixture(scope="module")
def outcome():
    return reviews().fit(**QUICK)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_table_of_text_alone_is_learnt_in_any_script(script):
    model = reviews(script=script).fit(drop=["noise"], **QUICK).model
    assert accuracy(reviews(seed=1, script=script), model) > 0.97


def test_text_has_importance(outcome):
    first, second = outcome.evaluation.importances
    assert first.column == "review" and first.importance > 10 * abs(second.importance)


def test_an_answer_follows_from_the_words_alone(outcome):
    texts = ["it was LOVELY", "Ｉｔ  was\tlovely", "it was lovelyy", "it was awfull", None, "x" * 10**5, "🙂"]
    table = Table(review=texts, noise=[0] * len(texts))
    good = table.predict(outcome.model)[0][:, 1]
    assert good[0] == good[1] and good[2] > 0.5 > good[3] and np.isfinite(good).all()
    stored = Model.from_tensors(outcome.model.tensors())
    alone = [Table(review=[text or ""], noise=[0]).predict(stored)[0][0, 1] for text in texts]
    np.testing.assert_allclose(alone, good, atol=1e-6)


def test_a_resumed_job_ends_with_the_same_bits(outcome):
    table = reviews()
    trainer = table.trainer(**QUICK)
    for _ in range(11):
        trainer.advance(0)
    resumed = table.trainer(checkpoint=trainer.checkpoint(), on_threads=2, **QUICK)
    assert not resumed.done and run(resumed).model.fingerprint() == outcome.model.fingerprint()


def test_an_unseen_category_is_like_those_that_share_its_character_ngrams():
    def staff(seed):
        random = np.random.default_rng(seed)
        units = ["".join(random.choice(list("bdgklmnprst"), 5)) for _ in range(150)]
        ranks = random.integers(0, 3, 900)
        titles = [f"{('junior', 'senior', 'chief')[rank]} {random.choice(units)}" for rank in ranks]
        return Table(category=titles, y=ranks * 10.0 + random.normal(size=900))

    known = staff(0)
    new = staff(1)
    with_ngrams, plain = (known.fit(members=2, **options).model for options in ({}, {"text_embedding": 0}))
    errors = [np.std(new.predict(model)[0] - new.columns["y"]) for model in (with_ngrams, plain)]
    assert errors[0] < 4 and errors[1] > 7
    assert with_ngrams.main.network.category_rows == plain.main.network.category_rows


def test_text_that_was_not_stored_is_left_out_with_advice():
    table = reviews()
    table.dataset.columns[0].texts_kept = False
    table.frame.texts.clear()
    assert any("upload the table again" in found.message for found in table.plan().findings)
    assert [field.name for field in table.fit(**QUICK).model.signature.inputs] == ["noise"]


def test_other_presets_read_text_only_when_asked():
    table = reviews()
    options = {"preset": pb.PRESET_PLAIN, "epochs": 10}
    assert [field.name for field in table.fit(**options).model.signature.inputs] == ["noise"]
    model = table.fit(text_embedding=5, **options).model
    assert model.main.network.text.width == 5 and accuracy(reviews(seed=1), model) > 0.97


def test_a_text_rate_of_zero_teaches_no_term(outcome):
    still = reviews().fit(text_rate=0, **QUICK).model
    direct = [
        term_table(model.main.network, model.main.members[0])[:, -1] for model in (still, outcome.model)
    ]
    assert not direct[0].any() and direct[1].any()


def test_training_goes_on_from_a_model_that_reads_text(outcome):
    model = reviews(seed=2).fit(source=outcome.model, epochs=2).model
    assert accuracy(reviews(seed=1), model) > 0.97


def test_a_retrain_adds_a_class_to_a_model_that_reads_text(outcome):
    table = reviews(seed=3)
    texts = list(table.columns["review"])
    labels = list(table.columns["y"])
    texts[:90] = [f"the room {row} was food" for row in range(90)]
    labels[:90] = ["neutral"] * 90
    grown = Table(**table.columns | {"review": texts, "y": labels})
    assert accuracy(grown, grown.fit(source=outcome.model, epochs=10, refit=False).model) > 0.95


def test_text_that_tells_nothing_is_left_out_of_the_model():
    x = np.random.default_rng(5).normal(size=300)
    idle = reviews(noise=x, y=np.sin(3 * x)).fit(members=2)
    telling = reviews().fit(members=2)
    assert [field.name for field in idle.model.signature.inputs] == ["noise"]
    assert "unhelpful_text" in codes(idle.findings) and "unhelpful_text" not in codes(telling.findings)
    assert to_onnx(Model.from_tensors(idle.model.tensors()), "sine@1")
    again = reviews(noise=x, y=np.sin(3 * x)).fit(source=idle.model, epochs=2)
    assert again.evaluation.rows == "training rows"  # its rows are known without their text


def test_a_forecast_reads_text():
    days = np.datetime64("2020-01-01") + np.arange(400)
    table = reviews(400, day=days.astype(str).tolist())
    model = table.fit(time="day", **QUICK).model
    assert accuracy(reviews(400, seed=1, day=(days + 400).astype(str).tolist()), model) > 0.95


def test_a_trace_gives_the_members_own_answer(outcome):
    model = outcome.model
    row = Table(review=["the food was awful"], noise=[0.5], y=["bad"])
    batch = row.batch(model)
    trace = trace_model(model, batch, pb.TraceStepRequest(), LIMITS)
    expected = model.main.outputs(model.main.encode(batch.inputs), member=0)[0]
    np.testing.assert_allclose(decode_tensor(trace.layers[-1].output), expected, rtol=1e-4)
    assert "review[0]" in trace.input_names and len(trace.input_names) == model.main.network.layers[0].inputs


def test_onnx_and_live_networks_refuse_text_and_say_why(outcome):
    with pytest.raises(FailedPrecondition, match=r"reads the words of .review") as refusal:
        to_onnx(outcome.model, "reviews@1")
    assert refusal.value.remedies[0].option == "text_embedding"
    with pytest.raises(InvalidArgument, match=r"reads the text of .review"):
        LiveNetwork(pb.StartLearning(), outcome.model, LIMITS)


@pytest.mark.parametrize(
    "name", ["terms", "inputs.text0.terms", "inputs.text0.rarities", "inputs.text0.spelled"]
)
def test_a_damaged_vocabulary_is_refused(outcome, name):
    tensors = outcome.model.tensors()
    with pytest.raises(InvalidArgument, match="not a usable model"):
        Model.from_tensors(tensors | {name: tensors[name][..., :-1]})


def test_an_averaged_job_resumes_to_the_same_bits(outcome):
    table = reviews()
    options = QUICK | {"averaging": 0.5, "sparsity": 0.01}
    trainer = table.trainer(**options)
    for _ in range(13):
        trainer.advance(0)
    resumed = run(table.trainer(checkpoint=trainer.checkpoint(), **options)).model
    assert resumed.fingerprint() == table.fit(**options).model.fingerprint() != outcome.model.fingerprint()


def category(name, distinct, prefix="title"):
    levels = [f"{prefix} {index}" for index in range(20)]
    return pb.Column(name=name, kind=pb.COLUMN_KIND_CATEGORY, distinct=distinct, levels=levels)


def test_only_categories_of_many_rare_values_in_words_are_read_as_text():
    columns = [category("few", 99), category("many", 100), category("codes", 500, prefix="A")]
    assert categories_as_text(columns, 1000) == ["many"]
    assert categories_as_text(columns, 10_001) == []
    assert len(categories_as_text([category(str(index), 100) for index in range(9)], 1000)) == 8


def vocabulary_of(texts):
    table = Table(category=texts, y=np.linspace(0, 1, len(texts)))
    spec = table.plan(text_embedding=4).spec
    spec.spelled[:] = ["category"]
    examples = prepare(spec, table.frame, None, None)
    return Text.learn(examples.training_rows(examples.usable, spec))


@pytest.mark.parametrize(("words", "has_ngrams"), [(30, True), (50, False)])
def test_long_texts_get_no_character_ngrams(words, has_ngrams):
    vocabulary = vocabulary_of(["good " * words, "poor " * words] * 5)
    assert vocabulary["inputs.text0.spelled"].item() == has_ngrams


def test_a_tiny_table_keeps_the_terms_of_single_rows():
    assert len(vocabulary_of(["good", "poor"])["inputs.text0.terms"]) > 2
