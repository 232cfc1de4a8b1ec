import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import ascii_uppercase

import pytest

from tests.harness import Server, clean_environment

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python beside a server of its own, since the examples choose the names of their models."""
    folder = tmp_path_factory.mktemp("examples")
    with Server(folder, workers=1) as server:
        (folder / "docs").symlink_to(ROOT / "docs")

        def python(*words):
            command = [sys.executable, *(word.replace("localhost:50051", server.address) for word in words)]
            env = clean_environment(BACKPROP_SERVER=server.address)
            result = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
            assert result.returncode == 0, result.stderr
            return result.stdout

        python.folder = folder
        yield python


def blocks(page, *languages):
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def run_line(python, line):
    line = re.sub(r"\$\((.*?)\)", lambda inner: run_line(python, inner[1]).strip(), line)
    program, *words = shlex.split(line)
    return python(*words) if program == "python" else python("-m", "backprop.cli", *words)


def follow(python, page):
    """Run a page's code in order, and return what it prints."""
    printed = []
    for language, code in blocks(page, "python", "sh"):
        if language == "python":
            printed.append(python("-c", code))
        else:
            printed += [run_line(python, line) for line in code.splitlines()]
    return "".join(printed)


def test_the_demo_predicts_held_out_penguins(python):
    assert int(re.search(r"(\d+) of 86 held-out", python("docs/examples/demo.py"))[1]) >= 83


def test_the_gates_are_learnt(python):
    answers = re.findall(r"(\d) (\w+) (\d) = (\S+)", python("docs/examples/gates.py"))
    assert len(answers) == 12
    for a, gate, b, output in answers:
        assert float(output) == pytest.approx(getattr(int(a), f"__{gate}__")(int(b)), abs=0.05)


def test_the_next_letter_is_learnt(python):
    pairs = re.findall("(.)→(.)", python("docs/examples/next_letter.py"))
    assert pairs == [*zip("ABC" + ascii_uppercase, "BCA" + ascii_uppercase[1:] + "A", strict=True)]


def test_the_page_on_backpropagation_shows_the_real_trace_and_picture(python):
    printed = follow(python, "backpropagation.md").splitlines()
    quoted = [line for _, text in blocks("backpropagation.md", "text") for line in text.splitlines()]
    # --check adds a column to the table of weights, so a line's words are looked for in order.
    for line in quoted:
        assert any(re.search(".*".join(map(re.escape, line.split())), found) for found in printed), line
    assert (python.folder / "step.svg").read_text() == (ROOT / "docs/backpropagation.svg").read_text()


@pytest.mark.parametrize("page", ["sdk.md", "command.md"])
def test_the_manual_runs_as_written(python, page):
    assert "Adelie" in follow(python, page)


def test_a_churn_table_goes_from_training_to_a_threshold_reasons_monitoring_and_a_gated_promotion(python):
    printed = follow(python, "churn.md")
    assert "average precision" in printed and "← in use" in printed
    assert re.search(r"^C2-\d+,Yes,.*Contract = Month-to-month  \+0\.\d\d", printed, re.M)
    assert re.findall(r"(\d) of 5 columns drifted", printed) == ["0", "1"]
    assert re.search(r"^MonthlyCharges .* drifted", printed, re.M)
    assert 0.7 < float(re.search(r"^found (\S+) of those who left", printed, re.M)[1]) < 0.9
    assert printed.count("3,000 matched a prediction, and 0 did not") == 2
    assert "warning: churn@1 has got worse: ROC AUC" in printed
    assert "churn@2 is better" in printed and "churn@2 now answers 10.0% of the calls" in printed
    assert printed.endswith("churn@prod is now churn@2.\n")


def test_daily_sales_are_forecast_at_the_horizon_with_intervals(python):
    printed = follow(python, "forecasting.md")
    assert "24 series, named by 'store', 'item'" in printed and "up to 28 days ahead" in printed
    model, baseline = re.search(r"^RMSE +(\S+) +\S+ +(\S+)", printed, re.M).groups()
    assert float(model) < 0.7 * float(baseline)
    assert "date,store,item,prediction,lower,upper\n2025-12-31,1,bread," in printed


def test_a_model_is_kept_fresh_as_its_page_says(python):
    printed = follow(python, "retraining.md")
    assert "Next: backprop models promote leavers@2" in printed
    assert re.search(r"^asked for .*optimize recall=0.8", printed, re.M)


def test_two_teams_go_from_their_tokens_to_the_audit_log(tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    tokens, *steps = (code for _, code in blocks("access.md", "bash"))

    def shell(script, **variables):
        env = clean_environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", **variables)
        result = subprocess.run(
            ["bash", "-ec", script], capture_output=True, text=True, cwd=tmp_path, env=env
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    made = dict(zip(("OPS", "ANN", "SAM"), shell(f"{tokens}echo $OPS $ANN $SAM").split(), strict=True))
    with Server(tmp_path, workers=1, tokens_file=tmp_path / "tokens") as server:
        printed = shell("".join(steps), BACKPROP_SERVER=server.address, **made)
    assert re.search(r"stored +\S+ \wB of 50.0 GB", printed)
    assert "\nprediction\nAdelie\n" in printed

    def without_times_and_ids(text):
        return re.sub(r"\d{4}-\S+ \S+|(?<=job-)\w+|(?<=ds-)\w+", "", text)

    [(_, events)] = blocks("access.md", "text")
    assert without_times_and_ids(printed).endswith(without_times_and_ids(events))
