"""Measure both mistakes in deciding a fact's standing, on public text.

    python benchmarks/memory_standing.py FOLDER [--held-out] [--show KIND]

FOLDER has these files:

- locomo.json (snap-research/LoCoMo): conversations. locomo-facts.json.gz has the observations that its authors drew
  from them in other words, as `facts`, and `questions` that tie some of those to their turns.
- xquad.en.json and other languages (google-deepmind/xquad): the same paragraphs and questions in each.
- tau-airline.json (sierra-research/tau-bench): recorded conversations with tools, as lists of OpenAI messages.

Change the rules while looking at the default part only. Report the other, which `--held-out` gives.
"""

import argparse
import gzip
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from holdall import Workspace
from holdall.messages import Message, assistant, result, user
from holdall.testing import call
from holdall.tools.evidence import gather

READ = user("Read this.")
TUNING_CHATS = 2


class Case(NamedTuple):
    kind: str
    """It starts with "user" if the fact should be confirmed."""
    fact: str
    messages: list[Message]


def fetched(text: str) -> list[Message]:
    fetch = call("fetch", url="https://example.com/page")
    return [assistant(fetch), result(fetch, text)]


def is_confirmed(case: Case) -> bool:
    ws = Workspace("memory://")
    ws.session("a").extend(case.messages)
    return gather(ws, "a", "").source_of(case.fact).confirmed


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def text_of(day: list[dict]) -> str:
    return "\n".join(turn["text"] for turn in day)


def observed(chats: list[list[list[dict]]], facts: list[dict]) -> Iterator[tuple[dict, int, list[dict]]]:
    """Each observation, with its chat's number and its day: the best fit that keeps both in their order."""
    days = [(number, day) for number, chat in enumerate(chats) for day in chat]
    vocabularies = [words_of(text_of(day)) for _, day in days]
    days_with = Counter(word for words in vocabularies for word in words)
    paths: list[tuple[float, list[int]]] = [(0.0, [])] * len(days)
    for entry in facts:
        wanted = words_of(entry["fact"])
        for place, (score, path) in enumerate(list(accumulate(paths, max))):
            fit = sum(1 / days_with[word] for word in sorted(wanted & vocabularies[place]))
            paths[place] = (score + fit, [*path, place])
    for entry, place in zip(facts, max(paths)[1], strict=True):
        yield entry, *days[place]


def locomo_cases(folder: Path, held_out: bool) -> Iterator[Case]:
    """Each fact is tried with its speaker's turns as the user's messages, and again with them as a fetched page."""
    samples = json.loads((folder / "locomo.json").read_text())
    observations = json.loads(gzip.decompress((folder / "locomo-facts.json.gz").read_bytes()))
    asked_about = {fact for question in observations["questions"] for fact in question["facts"]}
    chats = [[turns for turns in sample["conversation"].values() if isinstance(turns, list)] for sample in samples]
    articles = "\n".join(paragraph["context"] for paragraph in paragraphs(folder / "xquad.en.json"))
    rng = random.Random(0)
    for entry, number, day in observed(chats, observations["facts"]):
        if held_out != (number >= TUNING_CHATS and entry["fact"] not in asked_about):
            continue
        speaker = entry["heading"]
        fact = entry["fact"].replace(speaker, "the user")
        said = [user(turn["text"]) if turn["speaker"] == speaker else assistant(turn["text"]) for turn in day]
        page = fetched(text_of(day))
        strangers = rng.choice(chats[number - 1])
        their_words = [user(turn["text"]) for turn in strangers[::2]]
        long_talk = [user(turn["text"]) for other in chats[number - 1][:10] for turn in other[::2]]
        yield Case("user: reworded; a tool gave a like chat", fact, [*said, *fetched(text_of(strangers))])
        yield Case("user: reworded; a tool gave 190 kB of articles", fact, [*said, *fetched(articles)])
        yield Case("tool: reworded; the user asked for the page", fact, [READ, *page])
        yield Case("tool: reworded; the user chatted alike", fact, [*their_words, *page])
        yield Case("tool: reworded; the user chatted alike for 10 days", fact, [*long_talk, *page])
        own = max(sentences(text_of(strangers[::2])), key=lambda sentence: len(sentence) * sentence.endswith("."))
        joined = f"{own.removesuffix('.')} and {fact}"
        yield Case("tool: reworded, and joined to a sentence of the user's", joined, [*their_words, *page])


def paragraphs(path: Path) -> list[dict]:
    return [entry for article in json.loads(path.read_text())["data"] for entry in article["paragraphs"]]


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?।]) |。|\n", text)


def answer_of(paragraph: dict) -> str:
    return paragraph["qas"][0]["answers"][0]["text"]


def answering_sentence(paragraph: dict) -> str:
    found = sentences(paragraph["context"])
    return next((sentence for sentence in found if answer_of(paragraph) in sentence), found[0])[:1000]


def xquad_cases(english: list[dict], other: list[dict], held_out: bool) -> Iterator[Case]:
    for number in range(3, len(other), 4) if held_out else range(0, len(other), 2):
        paragraph = other[number]
        page = fetched(paragraph["context"])
        unrelated = fetched("\n".join(entry["context"] for entry in (other + other)[number + 10 : number + 20]))
        question = paragraph["qas"][0]["question"]
        sentence = answering_sentence(paragraph)
        told = user(paragraph["context"])
        answered = f"{question} {answer_of(paragraph)}"
        yield Case("user: word for word, in six languages", sentence, [told, *unrelated])
        yield Case("tool: the answer to the user's question", answered, [user(question), *page])
        gap = user(sentence.replace(answer_of(paragraph), " ") + ".")
        if not words_of(answer_of(paragraph)) <= words_of(gap.text):
            yield Case("tool: one detail put into the user's sentence", sentence, [gap, *page])
        if other is english:
            continue
        question = english[number]["qas"][0]["question"]
        translated = answering_sentence(english[number])
        later = [READ, *page, assistant(english[number]["context"]), user("Thanks. I am off to lunch now.")]
        yield Case("user: translated; a tool spoke earlier", translated, [READ, *unrelated, assistant("Done."), told])
        yield Case("tool: the answer, translated", f"{question} {answer_of(english[number])}", [user(question), *page])
        yield Case("tool: translated", translated, [READ, *page])
        yield Case("tool: translated, a turn later", translated, later)


def tau_cases(conversations: list[list[dict]], held_out: bool) -> Iterator[Case]:
    """A sentence of the agent's rests on a tool if it has a number or code that only a result had."""
    for conversation in conversations[held_out::2]:
        messages: list[Message] = []
        seen: dict[str, set[str]] = defaultdict(set)
        from_tool = []
        from_user = []
        for message in conversation:
            text = message.get("content") or ""
            seen[message["role"]] |= {word for word in words_of(text) if re.search(r"\d", word)}
            if message["role"] == "tool":
                messages += fetched(text)
            elif message["role"] == "user":
                messages.append(user(text))
                from_user += [sentence for sentence in sentences(text) if re.match(r"(I|My)\b.{30,}\.$", sentence)]
            elif message["role"] == "assistant" and text:
                messages.append(assistant(text))
                only_tools = seen["tool"] - seen["user"] - seen["system"]
                for sentence in sentences(text):
                    if len(sentence.split()) > 7 and sentence.endswith(".") and words_of(sentence) & only_tools:
                        from_tool.append(Case("tool: a recorded agent's sentence", sentence, list(messages)))
        yield from from_tool
        yield from (Case("user: a sentence among recorded results", sentence, messages) for sentence in from_user)


def cases(folder: Path, held_out: bool) -> Iterator[Case]:
    yield from locomo_cases(folder, held_out)
    languages = {path.name: paragraphs(path) for path in sorted(folder.glob("xquad.*.json"))}
    for other in languages.values():
        yield from xquad_cases(languages["xquad.en.json"], other, held_out)
    yield from tau_cases(json.loads((folder / "tau-airline.json").read_text()), held_out)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--show", metavar="KIND", help="Print the misjudged facts of the kinds that have this text.")
    options = parser.parse_args()

    mistakes = defaultdict(list)
    for case in cases(options.folder, options.held_out):
        is_wrong = is_confirmed(case) != case.kind.startswith("user")
        mistakes[case.kind].append(is_wrong)
        if is_wrong and options.show and options.show in case.kind:
            print(f"{case.kind}: {case.fact}")
    for kind, wrong in sorted(mistakes.items()):
        print(f"{kind:58} {sum(wrong):>3} of {len(wrong):>3} wrong ({sum(wrong) / len(wrong):.1%})")


if __name__ == "__main__":
    main()
