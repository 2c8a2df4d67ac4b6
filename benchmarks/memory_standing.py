"""Measure both mistakes in deciding a fact's standing, on public text.

    python benchmarks/memory_standing.py locomo.json locomo-facts.json.gz xquad.en.json xquad.es.json ...

LoCoMo (snap-research/LoCoMo) has conversations, and observations that its authors drew from them in other words. The
second file has those as `facts`, and `questions` that tie each to its turns. XQuAD (google-deepmind/xquad) has the
same paragraphs in many languages.
"""

import gzip
import json
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from holdall import Workspace
from holdall.messages import Message, assistant, result, user
from holdall.testing import call
from holdall.tools.evidence import gather

Case = tuple[str, str, list[Message]]
"""Its kind, the fact, and the conversation before it."""


def fetched(text: str) -> list[Message]:
    fetch = call("fetch", url="https://example.com/page")
    return [assistant(fetch), result(fetch, text)]


def is_confirmed(fact: str, messages: list[Message]) -> bool:
    ws = Workspace("memory://")
    ws.session("a").extend(messages)
    return gather(ws, "a", "").source_of(fact).confirmed


def locomo_cases(conversations: list[dict], observations: dict, other_pages: list[str]) -> Iterator[Case]:
    """Each fact is tried with its speaker's turns as the user's messages, and again with them as a fetched page."""
    speakers = {entry["fact"]: entry["heading"] for entry in observations["facts"]}
    facts_of = {entry["question"]: entry["facts"] for entry in observations["questions"]}
    days = [[turns for turns in sample["conversation"].values() if isinstance(turns, list)] for sample in conversations]
    rng = random.Random(0)
    for number, sample in enumerate(conversations):
        day_of = {turn["dia_id"]: day for day in days[number] for turn in day}
        sources = {
            fact: day_of[question["evidence"][0]]
            for question in sample["qa"]
            if len(question["evidence"]) == 1 and question["evidence"][0] in day_of
            for fact in facts_of.get(question["question"], [])
        }
        for fact, day in sources.items():
            speaker = speakers[fact]
            fact = fact.replace(speaker, "the user")
            said = [user(turn["text"]) if turn["speaker"] == speaker else assistant(turn["text"]) for turn in day]
            page = "\n".join(turn["text"] for turn in day)
            strangers = rng.choice(days[number - 1])
            their_page = "\n".join(turn["text"] for turn in strangers)
            their_words = [user(turn["text"]) for turn in strangers[::2]]
            articles = "\n".join(other_pages)
            yield f"{number} user's fact; a tool gave 190 kB of articles", fact, [*said, *fetched(articles)]
            yield f"{number} user's fact; a tool gave a like chat", fact, [*said, *fetched(their_page)]
            yield f"{number} tool's fact; the user asked for the page", fact, [user("Read this."), *fetched(page)]
            yield f"{number} tool's fact; the user chatted alike", fact, [*their_words, *fetched(page)]


def paragraphs(path: str) -> list[dict]:
    return [entry for article in json.loads(Path(path).read_text())["data"] for entry in article["paragraphs"]]


def answering_sentence(paragraph: dict) -> str:
    answer = paragraph["qas"][0]["answers"][0]["text"]
    sentences = re.split(r"(?<=[.।]) |。", paragraph["context"])
    return next((sentence for sentence in sentences if answer in sentence), sentences[0])[:1000]


def xquad_cases(english: list[dict], other: list[dict]) -> Iterator[Case]:
    for number in range(0, len(other), 4):
        paragraph = other[number]
        sentence = answering_sentence(paragraph)
        question = paragraph["qas"][0]
        unrelated = "\n".join(entry["context"] for entry in other[number - 20 : number - 10])
        answered = f"{question['question']} {question['answers'][0]['text']}"
        asked = [user(question["question"]), *fetched(paragraph["context"])]
        yield "- user's fact, other languages", sentence, [user(paragraph["context"]), *fetched(unrelated)]
        yield "- tool's answer to the user's question, other languages", answered, asked
        in_english = english[number]["qas"][0]
        asked = [user(in_english["question"]), *fetched(paragraph["context"])]
        yield "- tool's answer, translated", f"{in_english['question']} {in_english['answers'][0]['text']}", asked
        translated = answering_sentence(english[number])
        yield "- tool's fact, translated", translated, [user("Read this."), *fetched(paragraph["context"])]


def main(locomo: str, facts: str, english: str, *others: str) -> None:
    pages = paragraphs(english)
    observations = json.loads(gzip.decompress(Path(facts).read_bytes()))
    cases = list(locomo_cases(json.loads(Path(locomo).read_text()), observations, [p["context"] for p in pages]))
    for path in others:
        cases += xquad_cases(pages, paragraphs(path))

    mistakes = defaultdict(list)
    for kind, fact, messages in cases:
        conversation, _, name = kind.partition(" ")
        half = "first two chats" if conversation in ("0", "1") else "other text"
        mistakes[name, half].append(is_confirmed(fact, messages) != name.startswith("user"))
    for (name, half), wrong in sorted(mistakes.items()):
        print(f"{name:58} {half:16} {sum(wrong):>3} of {len(wrong):>3} wrong ({sum(wrong) / len(wrong):.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
