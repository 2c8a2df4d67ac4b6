"""Made-up text of many kinds, and what a provider would make of a request."""

import base64
import json
import random
import re
import uuid
from dataclasses import asdict, replace
from functools import cache

from rs_bpe.bpe import openai

from holdall import Context
from holdall.messages import Usage, assistant, result, user
from holdall.testing import call

_WORDS = {
    "english": "the report shows that our harbour traffic grew while costs fell in every quarter since spring",
    "russian": "отчёт показывает что движение в порту выросло а расходы снижались каждый квартал с весны",
    "arabic": "يظهر التقرير أن حركة الميناء نمت بينما انخفضت التكاليف في كل ربع منذ الربيع",
    "hindi": "रिपोर्ट बताती है कि बंदरगाह का यातायात बढ़ा जबकि लागत हर तिमाही में घटी",
    "chinese": "报告 显示 港口 运量 持续 增长 而 成本 自 春季 以来 每个 季度 都在 下降",
}
KINDS = [*_WORDS, "numbers", "json", "ids", "base64", "emoji"]


def text(kind, lines, seed=0):
    """About 15 to 40 tokens a line."""
    rng = random.Random(f"{kind}{seed}")
    makers = {
        "numbers": lambda: ",".join(f"{rng.random() * 1e4:.2f}" for _ in range(4)),
        "json": lambda: json.dumps({"id": rng.randrange(10**6), "paid": rng.random() < 0.5, "city": "Oslo"}),
        "ids": lambda: str(uuid.UUID(int=rng.getrandbits(128))),
        "base64": lambda: base64.b64encode(rng.randbytes(30)).decode(),
        "emoji": lambda: "".join(rng.choices("🚢📦🎉🧭🌊😀", k=8)),
    }
    gap = "" if kind == "chinese" else " "
    make = makers.get(kind, lambda: gap.join(rng.choices(_WORDS[kind].split(), k=14)) + ".")
    return "\n".join(make() for _ in range(lines))


@cache
def _vocabulary(name):
    return getattr(openai, name)()


def true_size(request, vocabulary="o200k_base"):
    pieces = [*request.system, json.dumps([asdict(spec) for spec in request.tools])]
    pieces += [m.text + "".join(c.name + c.arguments for c in m.calls) for m in request.messages]
    return sum(_vocabulary(vocabulary).count(piece) + 4 for piece in pieces)


def shown(request):
    messages = (m.text + "".join(c.arguments for c in m.calls) for m in request.messages)
    return "\n".join([*request.system, *messages])


def check_pairs(request):
    ids, waiting = [], []
    for message in request.messages:
        if message.role == "tool":
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [made.id for made in message.calls]
            ids += waiting
    assert not waiting
    assert all(ids)
    assert len(set(ids)) == len(ids)


def started(ws, window=200_000, **options):
    context = Context(ws, "s", window, **options)
    context.add(user("Go."))
    return context


def step(context, *outputs, name="fetch", thought="", vocabulary="o200k_base", **arguments):
    """One model call that asks for as many tools as there are outputs. Returns its request."""
    request = context.prepare()
    calls = [call(name, **arguments) for _ in outputs]
    reply = assistant(*[thought] * bool(thought), *calls)
    context.add(replace(reply, usage=Usage(true_size(request, vocabulary))), *map(result, calls, outputs))
    return request


def use(context, name, **arguments):
    """Really run one tool, as if the model had called it. Returns its result."""
    asked = call(name, **arguments)
    context.add(assistant(asked))
    context.add(answer := context.call(asked))
    return answer


def turn(context, question, answer="Noted."):
    context.add(user(question))
    request = context.prepare()
    context.add(replace(assistant(answer), usage=Usage(true_size(request))))
    return request


def read_back(context, pointer):
    """All that `read_file` gives for the path, offset and limit in a pointer or preview."""
    path, offset, limit = re.search(r"(/\S+\.\w+)(?: offset=(\d+) limit=(\d+))?", pointer).groups()
    if offset:
        lines = context.workspace.files.read(path).decode().split("\n")
        first = context.call(call("read_file", file_path=path, offset=int(offset), limit=int(limit)))
        assert not first.is_error
        return "\n".join(lines[int(offset) :][: int(limit)])
    assert not context.call(call("read_file", file_path=path)).is_error
    return context.workspace.files.read(path).decode(errors="surrogatepass")
