import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from holdall import Policy
from holdall.cli import main
from holdall.errors import Unavailable
from holdall.evals import FAMILIES, POLICIES, Horizon, ScriptedReader, Trial, answers, chart
from holdall.messages import Usage
from holdall.testing import ScriptedModel, call
from tests.support.provider import Failure, Provider

OWN = """
from holdall.evals import Task, answers
FAMILIES = {"<mine>": lambda length, random: Task(["Say 7."], ["x"] * length, answers(7), ["Say 7."])}
"""


def curves(study):
    return {(curve["family"], curve["policy"]): curve for curve in study.report([*study.run()])["curves"]}


def test_the_scripted_model_knows_only_what_it_sees_or_looks_up():
    study = Horizon(ScriptedReader(), lengths=[2, 14], trials=1, window=7_000)
    report = study.report(trials := [*study.run()])
    bent = {(curve["family"], curve["policy"]) for curve in report["curves"] if curve["bend"]}
    assert bent == {("early_fact", "no_look_back"), ("running_total", "no_look_back")}
    assert all((trial.outcome == "right") == (trial.in_view == 1) for trial in trials)
    assert {(trial.policy, trial.length) for trial in trials if trial.looks} == {("default", 14)}
    calls, usage = study.estimate()
    assert calls == pytest.approx(sum(trial.calls for trial in trials), rel=0.15)
    assert usage.input == pytest.approx(sum(trial.usage.input for trial in trials), rel=0.25)
    assert ElementTree.fromstring(chart(report)).findall(".//{*}polyline")[17:]


def test_a_rule_is_lost_if_the_handoff_drops_the_users_words():
    policies = {"kept": Policy(max_cleared=2), "dropped": Policy(max_cleared=2, user_words=0, recall=False)}
    study = Horizon(ScriptedReader(), families={"rule": FAMILIES["rule"]}, policies=policies, lengths=[24], trials=1)
    assert [curve["points"][0]["right"] for curve in curves(study).values()] == [1, 0]


@pytest.mark.parametrize(
    ("rights", "verdict"),
    [
        ([10, 10, 9], "No bend up to 3: 29 of 30 right. Failures: 1 with all"),
        ([10, 5, 10], "No bend"),
        ([0, 0, 0], "No bend up to 3: 0 of 30 right."),
        ([10, 10, 8], "Bends between 2 and 3, but the intervals overlap."),
        ([10, 7, 1], "Bends between 1 and 2. Failures from there: 12 with all needed material in view."),
    ],
)
def test_where_a_curve_bends(rights, verdict):
    trials = [
        Trial("rule", "default", length, n, "right" if n < right else "wrong", "", 1, 1, 0, Usage(9, cost=0.5))
        for length, right in enumerate(rights, 1)
        for n in range(10)
    ]
    (curve,) = (report := Horizon(ScriptedReader()).report(trials))["curves"]
    assert curve["verdict"].startswith(verdict) and "US$" in chart(report)
    known = {10: (0.7225, 1), 8: (0.4902, 0.9433), 5: (0.2366, 0.7634), 0: (0, 0.2775)}
    assert all(point["interval"] == known.get(point["right"], point["interval"]) for point in curve["points"])


def test_answers_as_models_write_them():
    right = ["ANSWER: 1234", "**Answer:** 1,234 euros for 16 invoices", "12 + 1222 = 1234.", "The answer is 1234.00"]
    wrong = ["1234 was wrong. ANSWER: 99", "ANSWER: unknown", "ANSWER: 1234.5", "ANSWER: 11234", ""]
    assert [*map(answers(1234), right + wrong)] == [True] * 4 + [False] * 5


@pytest.mark.parametrize(("reply", "counted"), [(call("ls"), 1), (Unavailable("Quota.", retry_after=3_600), 0)])
def test_a_loop_is_a_failure_and_an_outage_is_not(reply, counted):
    study = Horizon(ScriptedModel(lambda _: reply), policies={"p": POLICIES["default"]}, lengths=[1], trials=1)
    assert ["1 stopped by a limit" in curve["verdict"] for curve in curves(study).values()] == [True] * 3 * counted


def horizon(tmp_path, provider, *more):
    (tmp_path / "own.py").write_text(OWN)
    options = ["--file", tmp_path / "own.py", "--policy", "default", "--lengths", "1,2", "--trials", "1"]
    arguments = ["eval", "horizon", "-m", "openai:gpt-4o", "-o", tmp_path / "out", *options, *more]
    return CliRunner(env=provider.env).invoke(main, [*map(str, arguments)])


def test_the_command_spends_nothing_without_a_yes(tmp_path):
    with Provider(lambda _: "7") as provider:
        refused = horizon(tmp_path, provider)
        assert "About 5 model calls" in refused.stderr and "$0.0" in refused.stderr and not provider.requests
        assert "<mine>, default: No bend up to 2: 2 of 2 right." in horizon(tmp_path, provider, "--yes").stdout
        assert "is not empty" in horizon(tmp_path, provider, "--yes").stderr
    assert json.loads((tmp_path / "out/results.json").read_text())["curves"][0]["points"][0]["cost"] > 0
    assert "<mine>" in [text.text for text in ElementTree.parse(tmp_path / "out/horizon.svg").findall(".//{*}text")]


def test_what_was_paid_for_outlasts_a_failure(tmp_path):
    with Provider(["7", Failure(401)]) as provider:
        assert horizon(tmp_path, provider, "--yes", "--parallel", "1").exit_code == 1
    assert len(json.loads((tmp_path / "out/results.json").read_text())["trials"]) == 1


def test_words_after_the_answer_and_negative_answers():
    assert answers(123)("**ANSWER**: 123. That answer took 4 records.")
    assert answers(-5)("ANSWER: -5") and not answers(5)("ANSWER: -5") and answers(5)("ANSWER: offer-5")


def test_after_a_wrong_key_the_same_folder_will_do(tmp_path):
    command = ["eval", "horizon", "-m", "openai:m", "-y", "--lengths", "1", "--trials", "1", "-o", str(tmp_path / "o")]
    with Provider(key="right") as provider:
        assert "401" in CliRunner(env=provider.env | {"OPENAI_API_KEY": "wrong"}).invoke(main, command).stderr
        assert CliRunner(env=provider.env).invoke(main, command).exit_code == 0
