import pickle

import pytest

from holdall.errors import ModelError, Unavailable
from holdall.testing import SUMMARY, ScriptedModel, call
from tests.support.provider_requests import ask


@pytest.mark.parametrize("form", [list, lambda replies: (reply for reply in replies)])
def test_replies_come_in_order_and_summaries_take_none(form):
    model = ScriptedModel(form([["So.", call("look", name="x")], Unavailable("down"), "Done."]))
    first = model.complete(ask())
    assert (first.text, first.calls[0].name, first.calls[0].arguments) == ("So.", "look", '{"name": "x"}')
    assert model.complete(ask(use_tools=False)).text == model.complete(ask(tools=())).text == SUMMARY
    with pytest.raises(Unavailable):
        model.complete(ask())
    pieces = []
    assert model.complete(ask(), pieces.append).text == "".join(pieces) == "Done."
    with pytest.raises(ModelError, match="no reply left for request 6"):
        model.complete(ask())


def test_a_function_sees_the_request():
    model = ScriptedModel(lambda request: request.messages[-1].text.upper(), summary=None)
    assert model.complete(ask(tools=())).text == "HELLO" and model.requests == [ask(tools=())]


def test_a_pickled_model_keeps_its_place():
    model = ScriptedModel(["one", "two"], window=900)
    model.complete(ask())
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.complete(ask()).text, copy.window) == ("two", 900)
