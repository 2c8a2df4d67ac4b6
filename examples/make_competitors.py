"""Writes competitors.json: an agent researches five made-up rivals of a made-up parcel-tracking service.

The conversation is scripted, and its data is drawn at random from a fixed seed.
"""

import json
import random
from collections import Counter
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
RIVALS = {
    "Parcelbird": (49, "small web shops", "a branded tracking page"),
    "Trackwell": (199, "mid-size retailers", "delivery-date prediction"),
    "Lastleg": (0, "developers", "a usage-priced API"),
    "Shipsight": (899, "enterprises", "freight and customs tracking"),
    "Boxbeacon": (29, "marketplace sellers", "returns labels"),
}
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
    call = {"id": f"call_{len(messages):03}", "type": "function"}
    call["function"] = {"name": name, "arguments": json.dumps(arguments)}
    messages.append({"role": "assistant", "content": thought, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def day():
    return f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def pricing_page(name, price, market, strength):
    plans = [
        f"| {plan} | ${price * factor + extra} a month | {parcels:,} parcels | {rng.randint(40, 900)} carriers |"
        for plan, factor, extra, parcels in [("Start", 1, 0, 1000), ("Grow", 3, 40, 10000), ("Scale", 8, 300, 100000)]
    ]
    terms = [
        f"- **{area.capitalize()}**: included from the {rng.choice(['Start', 'Grow', 'Scale'])} plan, with "
        f"{rng.choice([30, 90, 365])} days of data and support within {rng.choice([4, 24, 72])} hours."
        for area in AREAS
    ]
    head = [f"# {name} pricing", f"Parcel tracking for {market}, with {strength}.", "| Plan | Price | Volume | Reach |"]
    return "\n".join([*head, "|---|---|---|---|", *plans, "## What is included", *terms])


def changelog(name):
    dates = sorted((day() for _ in range(70)), reverse=True)
    entries = (f"## {date}\n{rng.choice(CHANGES).format(rng.choice(AREAS), rng.randint(2, 90) * 50)}" for date in dates)
    return "\n".join([f"# {name} changelog", *entries])


def review_notes(name, reviews):
    """The long reading that fills a window with the agent's own words."""
    lines = [f"Notes on {name}, month by month, from {len(reviews)} reviews:"]
    for month in range(1, 13):
        ours = [review for review in reviews if int(review[0][5:7]) == month]
        (liked, _), (fault, times) = (Counter(review[n] for review in ours).most_common(1)[0] for n in (2, 3))
        lines.append(
            f"- In month {month} there are {len(ours)} reviews, with a mean of {mean(r[1] for r in ours):.1f} stars. "
            f'Reviewers most often liked "{liked}". The leading complaint was "{fault}", raised {times} times, '
            f"which is {times / len(ours):.0%} of that month. The lowest rating was {min(r[1] for r in ours)}, and "
            f"{sum(r[1] == 5 for r in ours)} gave full marks."
        )
    return "\n".join(lines)


def research(name, price, market, strength):
    site = f"https://{name.lower()}.example"
    use("fetch_page", pricing_page(name, price, market, strength), f"Next is {name}.", url=f"{site}/pricing")
    use("fetch_page", changelog(name), None, url=f"{site}/changelog")
    weights = [rng.random() for _ in FAULTS]
    reviews = sorted(
        (day(), rng.choice([1, 2, 3, 4, 4, 5, 5]), rng.choice(PRAISE), rng.choices(FAULTS, weights)[0])
        for _ in range(rng.randint(700, 1100))
    )
    rows = (",".join(map(str, review)) for review in reviews)
    use("export_reviews", "\n".join(["date,stars,liked,disliked", *rows]), None, company=name)
    visits = [{"week": week, "visits": rng.randint(8, 90) * 1000, "trials": rng.randint(90, 900)} for week in range(52)]
    use("export_traffic", json.dumps({"company": name, "weeks": visits}), review_notes(name, reviews), company=name)
    fault, times = Counter(review[3] for review in reviews).most_common(1)[0]
    return (
        f"- **{name}** sells {strength} to {market}, from ${price} a month (pricing page). It has "
        f'{mean(review[1] for review in reviews):.1f} stars, and {times} of {len(reviews)} reviews say "{fault}" '
        f"(review export). It had {sum(week['trials'] for week in visits):,} trials in the year (traffic export)."
    )


ask("Research our five competitors for Monday's report: " + ", ".join(RIVALS) + ". Prices, reviews and traffic.")
skill = (HERE.parent / "skills/weekly-report/SKILL.md").read_text()
use("read_file", skill, "There is a skill for reports.", file_path="/skills/weekly-report/SKILL.md")
findings = []
for number, (rival, facts) in enumerate(RIVALS.items()):
    findings.append(research(rival, *facts))
    if number == 0:
        answer(f"The first is done.\n\n{findings[0]}\n\nIs this the right depth?")
        ask("Yes. Remember that I want reports as bullet points, with a source for each figure. Do the other four.")
        fact = "Reports are bullet points, with a source for each figure."
        use("remember", f"Saved in /memories/AGENTS.md: - {fact}", None, fact=fact, heading="Preferences")
answer("All five are done.\n\n" + "\n".join(findings))
ask("Good. Leave Shipsight out of the recommendation, since we do not sell to enterprises. Now write it up.")
report = "# Competitors\n\n" + "\n".join(findings) + "\n\n## Recommendation\n\n- Compete with Parcelbird on price.\n"
use(
    "write_file",
    "Wrote /files/reports/competitors.md.",
    None,
    file_path="/files/reports/competitors.md",
    content=report,
)
answer("The report is in /files/reports/competitors.md. Its recommendation leaves Shipsight out.")

(HERE / "competitors.json").write_text(json.dumps(messages, indent=1) + "\n")
