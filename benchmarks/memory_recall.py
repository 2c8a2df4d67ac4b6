"""How often a needed fact is in the first request, when memory is three times its budget.

    python benchmarks/memory_recall.py locomo-facts.json.gz

The file has LoCoMo's observations (snap-research/LoCoMo) as `facts`, each with a `heading` and a `fact`, and its
`questions`, each with the `facts` that were drawn from its evidence. The model is scripted: only requests are measured.
"""

import gzip
import json
import logging
import statistics
import sys
from itertools import groupby
from pathlib import Path

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel


def main(path: str) -> None:
    logging.disable(logging.WARNING)  # each conversation would say that memory is over its budget
    data = json.loads(gzip.decompress(Path(path).read_bytes()))
    lines = []
    for heading, entries in groupby(sorted(data["facts"], key=lambda e: e["heading"]), key=lambda e: e["heading"]):
        lines += [f"## {heading}", "", *(f"- {entry['fact']}" for entry in entries), ""]
    ws = Workspace("memory://")
    ws.files.write("/memories/AGENTS.md", "\n".join(lines).encode())
    model = ScriptedModel(lambda request: "Done.")
    agent = Agent(model, workspace=ws, window=200_000)

    has_one = []
    has_all = []
    for entry in data["questions"]:
        agent.run(entry["question"])
        request = model.requests[-1]
        sent = "\n".join([*request.system, *(message.text for message in request.messages)])
        has_one.append(any(fact in sent for fact in entry["facts"]))
        has_all.append(all(fact in sent for fact in entry["facts"]))
    sizes = [request.tokens for request in model.requests]
    print(f"{len(has_one)} questions on {len(data['facts']):,} facts")
    print(f"A needed fact is in the request: {statistics.mean(has_one):.1%}. All are: {statistics.mean(has_all):.1%}.")
    print(f"Tokens: median {statistics.median(sizes):,.0f}, most {max(sizes):,}")


if __name__ == "__main__":
    main(sys.argv[1])
