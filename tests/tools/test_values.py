import base64
import csv
import dataclasses
import datetime
import enum
import io
import json
import math
import re
import sqlite3
import subprocess
import sys
import uuid
from collections import OrderedDict, deque, namedtuple
from decimal import Decimal
from pathlib import PurePosixPath
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import httpx2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, SecretStr

from holdall import Agent
from holdall.errors import ToolError
from holdall.messages import Media, Text
from holdall.testing import ScriptedModel, call
from holdall.tools.values import to_parts, to_texts

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
ROWS = {"id": list(range(500)), "note": [f'row {n}, "{"long " * 30}"' for n in range(500)]}


def text_of(value):
    (part,) = to_parts(value)
    return part.text


def table_in(library):
    module = pytest.importorskip(library)
    return module.table(ROWS) if library == "pyarrow" else module.DataFrame(ROWS)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_table_is_whole_alone_and_inside_other_values(library):
    table = table_in(library)
    rows = list(csv.DictReader(io.StringIO(text_of(table))))
    assert [row["note"] for row in rows] == ROWS["note"]
    nested = json.loads(text_of({"pages": [table], "column": table["id"]}))
    assert [row["note"] for row in nested["pages"][0]] == ROWS["note"]
    assert len(nested["column"]) == 500


def test_a_frame_keeps_its_index_gaps_times_and_nested_cells():
    frame = pd.DataFrame({"city": ["a", "a", "b"], "sum": [0.1, None, 1 / 3]})
    assert text_of(frame.groupby("city").agg(["min", "count"])) == f"city,sum min,sum count\na,0.1,1\nb,{1 / 3},1\n"
    assert text_of(frame.city.value_counts()) == "city,count\na,2\nb,1\n"
    assert text_of(frame[frame.city == "b"]) == f"index,city,sum\n2,b,{1 / 3}\n"
    assert text_of(pd.DataFrame({"a": ["", None], "b": 1})) == '[{"a":"","b":1},{"a":null,"b":1}]'
    assert text_of(frame.iloc[:0]) == "city,sum\n"
    frame = pd.DataFrame({"at": [pd.Timestamp("2024-01-02 03:04:05.000000006"), pd.NaT], "v": [np.arange(2000), []]})
    assert json.loads(text_of(frame)) == [
        {"at": "2024-01-02T03:04:05.000000006", "v": list(range(2000))},
        {"at": None, "v": []},
    ]


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Order:
    price: Decimal
    tags: set


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    key: SecretStr
    values: np.ndarray


class Point:
    def __init__(self, x):
        self.x = x

    def __repr__(self):
        return f"Point({self.x})"


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (np.arange(3000).reshape(2, -1), [list(range(1500)), list(range(1500, 3000))]),
        (np.array(["2024-01-02"], "datetime64[D]"), ["2024-01-02"]),
        (np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]), [{"a": 1, "b": 2.5}]),
        ({np.int64(1): np.float32(0.5), (1, 2): np.bool_(True)}, {"1": 0.5, "[1,2]": True}),
        ({1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
        (Order(Decimal("0.10"), {"b", "a"}), {"price": "0.10", "tags": ["a", "b"]}),
        (Report(key="k", values=np.arange(2000)), {"key": "**********", "values": list(range(2000))}),
        (namedtuple("Row", "a b")(1, Colour.RED), {"a": 1, "b": "red"}),
        (SimpleNamespace(a=deque([range(2)]), b=OrderedDict(c=iter("x"))), {"a": [[0, 1]], "b": {"c": ["x"]}}),
        ([datetime.date(2024, 1, 2), PurePosixPath("a...b"), Point(2)], ["2024-01-02", "a...b", "Point(2)"]),
        ([uuid.UUID(int=0), 10**30, "\ud83d"], [str(uuid.UUID(int=0)), 10**30, "\ud83d"]),
        ({"text": b"caf\xc3\xa9", "blob": b"\xff\0"}, {"text": "café", "blob": {"base64": "/wA="}}),
        (re.compile("a|" * 500, re.I), {"pattern": "a|" * 500, "flags": "re.IGNORECASE|re.UNICODE"}),
        (fromstring('<a x="1">text<b /></a>'), '<a x="1">text<b /></a>'),
        (dict(pd.DataFrame({"a": ["x"]}, dtype="category").dtypes), {"a": "category"}),
        (httpx2.QueryParams("a=1&a=2"), [["a", "1"], ["a", "2"]]),
        (subprocess.CompletedProcess("x", 0, "..."), {"args": "x", "returncode": 0, "stdout": "...", "stderr": None}),
        ([OSError("postgres://app:hunter22@db/x")], ["OSError: postgres://app:[secret removed]@db/x"]),
    ],
    ids=range(18),
)
def test_common_values(value, stored):
    assert json.loads(text_of(value)) == stored


def test_numbers_that_are_not_finite_stay_what_they_are():
    missing, large = json.loads(text_of([float("nan"), float("inf")]))
    assert math.isnan(missing) and large == math.inf


def test_database_rows_keep_their_names():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    assert text_of(connection.execute("select 1 a, 2 b").fetchall()) == '[{"a":1,"b":2}]'
    connection.close()


class Summary:
    def __init__(self):
        self.rows = list(range(500))

    def __str__(self):
        return "Summary of 500 rows"


class Label:
    def __init__(self):
        self.id = 1
        self.name = "Ann"

    def __repr__(self):
        return "Label(id=1)"


class Slotted:
    __slots__ = ("rows",)

    def __init__(self):
        self.rows = list(range(500))

    def __repr__(self):
        return "Slotted()"


class Abridged:
    def __repr__(self):
        return "Abridged(0, 1, ..., 499)"


@pytest.mark.parametrize(
    "value", [object(), Summary(), Label(), Slotted(), Abridged(), lambda: 1, pd.DataFrame(ROWS).groupby("id")]
)
def test_a_value_that_would_lose_something_is_refused_by_its_type(value):
    for returned in (value, {"inside": [value]}):
        with pytest.raises(ToolError, match=type(value).__name__):
            to_parts(returned)


def test_a_value_that_contains_itself_is_refused():
    circle = []
    circle.append(circle)
    with pytest.raises(ToolError, match="contains itself"):
        to_parts(circle)


def test_images_become_media_wherever_they_are():
    image = Media("image/png", PNG)
    assert to_parts(PNG) == [image]
    assert to_parts(["a", image]) == [Text("a"), image]
    assert to_parts({"chart": image}) == [Text('{"chart":"[Attachment 1: image/png]"}'), image]


@settings(derandomize=True, max_examples=50)
@given(st.binary(max_size=20))
def test_bytes_always_come_back(data):
    (part,) = to_parts(data)
    assert (part.data if isinstance(part, Media) else part.text.encode()) == data
    text, *attached = to_parts([data])
    (inner,) = json.loads(text.text)
    if attached:
        assert attached == [part]
    else:
        assert (inner.encode() if isinstance(inner, str) else base64.b64decode(inner["base64"])) == data


def test_streamed_pieces():
    assert "".join(to_texts(["a", b"\xc3", b"\xa9", {"n": np.int8(1)}])) == 'aé{"n":1}\n'
    for pieces, name in (([PNG], "bytes"), ([b"\xc3"], "bytes"), ([Media("image/png", PNG)], "Media")):
        with pytest.raises(ToolError, match=name):
            list(to_texts(pieces))


def test_a_buffer_or_a_binary_file_is_one_value(ws, tmp_path):
    written = io.StringIO()
    written.write("a,b\n")
    (tmp_path / "chart").write_bytes(PNG)
    with (tmp_path / "chart").open("rb") as chart:
        values = [written, chart]

        def pull(n: int):
            return values[n]

        Agent(ScriptedModel([call("pull", n=0), call("pull", n=1), "Done."]), ws, tools=[pull]).run("Go.", "a")
    text, image = (message for message in ws.session("a").messages() if message.role == "tool")
    assert (text.text, image.media[0].data) == ("a,b\n", PNG)


def test_no_data_library_is_imported():
    code = "import sys, holdall.tools.values as v; v.to_parts([{1}]); print({'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
