"""A run that release 0.1 left paused in its second phase. Every later release must resume it: never regenerate it."""

import shutil
from pathlib import Path

import pytest

from holdall import Approval, Workspace
from holdall.plans import progress, resume_plan
from holdall.upkeep import delete

RUN = "Order-12"


@pytest.fixture
def old(tmp_path):
    return Workspace(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "old"))


def test_it_says_where_it_stands(old):
    stored = progress(old, RUN)
    assert stored.position == "Pay back"
    assert list(stored.artefacts) == ["check_order", "decide"]
    assert [waiting.name for waiting in stored.waiting] == ["refund"]


def test_it_resumes_and_repeats_nothing(old, agent):
    called = []

    def stock_lookup() -> str:
        called.append("stock_lookup")
        return "Fetched again."

    def refund(amount: int) -> str:
        called.append(f"refund {amount}")
        return "Refunded."

    worker = agent(workspace=old, tools=[stock_lookup, refund], middleware=[Approval([refund])])
    result = resume_plan(RUN, worker, approve=True)

    assert result.text == "Answer of write_reply."
    assert called == ["refund 40"]
    assert list(worker.model.given) == ["Pay back", "write_reply"]
    shown = worker.model.shown("write_reply")
    assert "out of stock" in shown
    assert "Order 12 gets a refund" in shown
    assert "kettle K2" in shown


def test_deleting_it_takes_its_steps_along(old):
    delete(old, RUN)
    assert old.sessions() == ["monday"]
