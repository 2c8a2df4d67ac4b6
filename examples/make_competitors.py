"""Writes competitors.json: an agent researches five made-up rivals of a made-up parcel-tracking service.

The conversation is scripted, and its data is drawn at random from a fixed seed.
"""

import json
import random
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import NamedTuple


class Rival(NamedTuple):
    name: str
    price: int
    market: str
    strength: str


class Review(NamedTuple):
    date: str
    id: str
    stars: int
    liked: str
    disliked: str


HERE = Path(__file__).parent
RIVALS = [
    Rival("Parcelbird", 49, "small web shops", "a branded tracking page"),
    Rival("Trackwell", 199, "mid-size retailers", "delivery-date prediction"),
    Rival("Lastleg", 0, "developers", "a usage-priced API"),
    Rival("Shipsight", 899, "enterprises", "freight and customs tracking"),
    Rival("Boxbeacon", 29, "marketplace sellers", "returns labels"),
]
PLANS = [("Start", 1, 0, 1_000), ("Grow", 3, 40, 10_000), ("Scale", 8, 300, 100_000)]
PRAISE = ["set-up took an afternoon", "fewer where-is-my-order mails", "good carrier coverage", "helpful support"]
FAULTS = ["webhooks arrive late", "the price rose twice", "no customs status", "exports time out", "slow support"]
AREAS = ["tracking page", "webhooks", "carrier list", "returns portal", "billing page", "mobile app", "CSV export"]
CHANGES = [
    "The {} now loads in half the time for accounts with more than {} parcels a month.",
    "Fixed a fault in the {} that showed stale scans for about {} accounts.",
    "The {} is available in four more languages, after {} customers asked for them.",
    "Rate limits on the {} rose to {} requests a minute on all paid plans.",
    "The old {} is retired. The {} accounts that still use it have ninety days to move.",
]

rng = random.Random(7)
messages: list[dict] = []


def ask(text):
    messages.append({"role": "user", "content": text})


def answer(text):
    messages.append({"role": "assistant", "content": text})


def use(name, result, thought=None, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(messages):03}", "type": "function", "function": function}
    messages.append({"role": "assistant", "content": thought, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def day():
    return f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def commonest(values):
    """The most common value, and how often it occurs."""
    return Counter(values).most_common(1)[0]


def pricing_page(rival):
    lines = [
        f"# {rival.name} pricing",
        f"Parcel tracking for {rival.market}, with {rival.strength}.",
        "| Plan | Price | Volume | Reach |",
        "|---|---|---|---|",
    ]
    for plan, factor, extra, parcels in PLANS:
        price = rival.price * factor + extra
        lines.append(f"| {plan} | ${price} a month | {parcels:,} parcels | {rng.randint(40, 900)} carriers |")
    lines.append("## What is included")
    for area in AREAS:
        lines.append(
            f"- **{area.capitalize()}**: included from the {rng.choice(PLANS)[0]} plan, with "
            f"{rng.choice([30, 90, 365])} days of data and support within {rng.choice([4, 24, 72])} hours."
        )
    return "\n".join(lines)


def changelog(rival, dates):
    lines = [f"# {rival.name} changelog"]
    for date in dates:
        lines.append(f"## {date}")
        lines.append(rng.choice(CHANGES).format(rng.choice(AREAS), rng.randint(2, 90) * 50))
    return "\n".join(lines)


def make_reviews():
    weights = [rng.random() for _ in FAULTS]
    reviews = []
    for number in rng.sample(range(10_000, 100_000), rng.randint(600, 900)):
        stars = rng.choice([1, 2, 3, 4, 4, 5, 5])
        reviews.append(Review(day(), f"R{number}", stars, rng.choice(PRAISE), rng.choices(FAULTS, weights)[0]))
    return sorted(reviews)


def review_text(rival, review):
    return (
        f"{review.stars} of 5 stars, {review.date}. We have used {rival.name} for {rng.randint(2, 30)} months, and "
        f"ship about {rng.randint(2, 90) * 100:,} parcels a month. What we like: {review.liked}, and the "
        f"{rng.choice(AREAS)} does its job. What we do not: {review.disliked}. We raised that {rng.randint(2, 6)} "
        f"times, and were told that the {rng.choice(AREAS)} comes first. Our contract ends in {rng.randint(2, 11)} "
        "months, and we will look around before we renew it."
    )


def review_notes(rival, reviews):
    """The long reading that fills a window with the agent's own words."""
    lines = [f"Notes on {rival.name}, month by month, from {len(reviews)} reviews:"]
    for month in range(1, 13):
        ours = [review for review in reviews if int(review.date.split("-")[1]) == month]
        stars = [review.stars for review in ours]
        liked, _ = commonest(review.liked for review in ours)
        fault, times = commonest(review.disliked for review in ours)
        lines.append(
            f"- In month {month} there are {len(ours)} reviews, with a mean of {mean(stars):.1f} stars. "
            f'Reviewers most often liked "{liked}". The leading complaint was "{fault}", raised {times} times, '
            f"which is {times / len(ours):.0%} of that month. The lowest rating was {min(stars)}, and "
            f"{stars.count(5)} gave full marks."
        )
    return "\n".join(lines)


def research(rival):
    """Makes the calls for one rival, and returns the finding."""
    site = f"https://{rival.name.lower()}.example"
    use("fetch_page", pricing_page(rival), f"Next is {rival.name}.", url=f"{site}/pricing")
    dates = sorted((day() for _ in range(70)), reverse=True)
    use("fetch_page", changelog(rival, dates), url=f"{site}/changelog")

    reviews = make_reviews()
    rows = [",".join(map(str, review)) for review in [Review._fields, *reviews]]
    use("export_reviews", "\n".join(rows), f"Its last release was on {dates[0]}.", company=rival.name)
    for review in reviews[-2:]:
        use("open_review", review_text(rival, review), id=review.id)

    weeks = [{"week": week, "visits": rng.randint(8, 90) * 1000, "trials": rng.randint(90, 900)} for week in range(52)]
    traffic = json.dumps({"company": rival.name, "weeks": weeks})
    use("export_traffic", traffic, review_notes(rival, reviews), company=rival.name)

    stars = mean(review.stars for review in reviews)
    fault, times = commonest(review.disliked for review in reviews)
    trials = sum(week["trials"] for week in weeks)
    return (
        f"- **{rival.name}** sells {rival.strength} to {rival.market}, from ${rival.price} a month (pricing page). "
        f"Its last release was on {dates[0]} (changelog). It has {stars:.1f} stars, and {times} of {len(reviews)} "
        f'reviews say "{fault}" (review export). It had {trials:,} trials in the year (traffic export).'
    )


def converse():
    names = ", ".join(rival.name for rival in RIVALS)
    ask(f"Research our five competitors for Monday's report: {names}. Prices, reviews and traffic.")
    skill = (HERE.parent / "skills/weekly-report/SKILL.md").read_text()
    use("read_file", skill, "There is a skill for reports.", file_path="/skills/weekly-report/SKILL.md")
    findings = [research(RIVALS[0])]
    answer(f"The first is done.\n\n{findings[0]}\n\nIs this the right depth?")

    ask("Yes. Remember that I want reports as bullet points, with a source for each figure. Do the other four.")
    fact = "Reports are bullet points, with a source for each figure."
    use("remember", f"Saved in /memories/AGENTS.md: - {fact}", fact=fact, heading="Preferences")
    findings += [research(rival) for rival in RIVALS[1:]]
    all_findings = "\n".join(findings)
    answer(f"All five are done.\n\n{all_findings}")

    ask("Good. Leave Shipsight out of the recommendation, since we do not sell to enterprises. Now write it up.")
    path = "/files/reports/competitors.md"
    report = f"# Competitors\n\n{all_findings}\n\n## Recommendation\n\n- Compete with Parcelbird on price.\n"
    use("write_file", f"Wrote {path}.", file_path=path, content=report)
    answer(f"The report is in {path}. Its recommendation leaves Shipsight out.")


if __name__ == "__main__":
    converse()
    (HERE / "competitors.json").write_text(json.dumps(messages, indent=1) + "\n")
