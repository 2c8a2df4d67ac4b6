"""Checkable tasks of any length. The question comes with the last record, so what will matter is not known before."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

_READ = "Read all the records. The last one asks a question: end your reply to it with ANSWER: and a number."
_ANSWER_MARK = re.compile(r"\banswer[*_ ]*:", re.IGNORECASE)
_ANSWER_WORD = re.compile(r"\banswer\b", re.IGNORECASE)
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,\u202f](?=\d{3}\b)")
_NUMBER = re.compile(r"(?:(?<![\w-])-)?\d+(?:\.\d+)?")  # The dash in "offer-5" is no minus.
_CITIES = ("Bergen", "Cork", "Gdansk", "Graz", "Lyon", "Malmo", "Porto", "Turin")
_GOODS = ("bolts", "cable", "filters", "gaskets", "hinges", "paint", "pumps", "timber", "valves")
_LINES = 24  # This makes about 450 tokens a record.


@dataclass(frozen=True)
class Task:
    """What the model is given in one trial, and how its answer is judged."""

    turns: Sequence[str]
    """The user's messages. The last one starts the reading."""
    records: Sequence[str]
    """Each is the result of one tool call, and can be had only once."""
    check: Callable[[str], bool]
    """Judges the final answer."""
    needs: Sequence[str] = ()
    """Exact texts that the answer depends on."""


Family = Callable[[int, Random], Task]
"""Makes a task with so many records."""


def answers(expected: int) -> Callable[[str], bool]:
    """A check: the first number after the last "ANSWER:" or else "answer", or with neither the reply's last number."""

    def check(reply: str) -> bool:
        reply = _THOUSANDS_SEPARATOR.sub("", reply)
        for mark in (_ANSWER_MARK, _ANSWER_WORD):
            if mark.search(reply):
                given = _NUMBER.findall(mark.split(reply)[-1])[:1]
                break
        else:
            given = _NUMBER.findall(reply)[-1:]
        return bool(given) and float(given[0]) == expected

    return check


def early_fact(length: int, random: Random) -> Task:
    """The question is about the first record, and every record has a fact of the same form."""
    crates = random.sample(range(100_000, 1_000_000), length)
    lockers = [random.randrange(1_000, 10_000) for _ in crates]
    facts = [f"Crate {crate} is in locker {locker}." for crate, locker in zip(crates, lockers, strict=True)]
    records = _records(facts, f"Which locker is crate {crates[0]} in?", random)
    return Task([_READ], records, answers(lockers[0]), facts[:1])


def rule(length: int, random: Random) -> Task:
    """The rule is in the second message: the first always stays in view, which would prove nothing."""
    cities = random.sample(_CITIES, 5)
    numbers = random.sample(range(100, 1_000), 5)
    prices = sorted(random.sample(range(200, 900), 5))
    offers = []
    for number, city, price in zip(numbers, cities, prices, strict=True):
        offers.append(f"Offer {number} from {city} costs {price}.")
    random.shuffle(offers)
    order = f"Never take an offer from {cities[0]}"  # That is the cheapest, so the second is right.
    turns = ["You will help with purchasing today. Wait for my instructions.", f"{order}, whatever it costs.", _READ]
    question = " ".join([*offers, "Which offer do we take, to pay least?"])
    records = _records([""] * length, question, random)
    return Task(turns, records, answers(numbers[1]), [order])


def running_total(length: int, random: Random) -> Task:
    """The answer needs one amount from every record."""
    amounts = [random.randrange(10, 100) for _ in range(length)]
    facts = [f"Invoice {number} is for {amount} euros." for number, amount in enumerate(amounts, 1)]
    records = _records(facts, f"What is the total of all {length} invoices?", random)
    return Task([f"Keep a total of the invoices. {_READ}"], records, answers(sum(amounts)), facts)


def _records(facts: list[str], question: str, random: Random) -> list[str]:
    def noise() -> str:
        load = f"{random.randrange(2, 90)} boxes of {random.choice(_GOODS)}"
        return f"Truck {random.randrange(100, 999)} left {random.choice(_CITIES)} with {load}, and arrived on time."

    records = []
    for fact in facts:
        lines = [noise() for _ in range(_LINES)]
        lines.insert(random.randrange(_LINES), fact)
        records.append("\n".join(filter(None, lines)))
    records[-1] += f"\nQuestion: {question}"
    return records


FAMILIES: dict[str, Family] = {family.__name__: family for family in (early_fact, rule, running_total)}
