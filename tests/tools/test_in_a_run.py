"""The way from a tool's result to an exact answer, as a model takes it."""

import json
import re

import pandas as pd

from holdall import Agent, Policy
from holdall.messages import Media, user
from holdall.testing import ScriptedModel, call

SUM = "SELECT count(*) AS n, sum(amount) AS total FROM data"
STORED = re.compile(r"Stored whole at (\S+?\.\w+)\b")


def test_a_large_table_is_summed_with_one_call_after_its_preview(ws):
    def export():
        return pd.DataFrame({"id": range(20_000), "amount": 0.1})

    def script():
        yield call("export")
        assert "query" in [spec.name for spec in model.requests[-1].tools]
        yield call("query", file_path=STORED.search(model.requests[-1].messages[-1].text)[1], sql=SUM)
        yield model.requests[-1].messages[-1].text

    model = ScriptedModel(script())
    assert Agent(model, ws, tools=[export]).run("Add up.").text == "n,total\n20000,2000.0"


def test_a_cleared_result_is_summed_from_its_pointer(ws):
    def page(number: int):
        return json.dumps([{"id": f"{number}-{row}", "amount": number + 0.5} for row in range(100)])

    def script():
        for number in range(12):
            yield call("page", number=number)
        first = next(message.text for message in model.requests[-1].messages if message.role == "tool")
        path, offset = re.search(r"(/\S+\.md) offset=(\d+)", first).groups()
        yield call("query", file_path=path, sql=SUM, offset=int(offset))
        yield model.requests[-1].messages[-1].text

    model = ScriptedModel(script(), window=200_000)
    agent = Agent(model, ws, tools=[page], policy=Policy(working_budget=5000))
    assert agent.run("Add up.").text == "n,total\n100,50.00"


def test_an_attached_csv_is_summed(ws):
    def script():
        yield call("ls")
        yield call("query", file_path=STORED.search(model.requests[-1].messages[0].text)[1], sql=SUM)
        yield model.requests[-1].messages[-1].text

    data = ("name;amount\n" + "Müller;1,25\n" * 4000).encode("cp1252")
    model = ScriptedModel(script())
    answer = Agent(model, ws).run(user("Add up.", Media("text/csv", data, name="März.csv")))
    assert answer.text.startswith("n,total\n4000,5000.00\n")
