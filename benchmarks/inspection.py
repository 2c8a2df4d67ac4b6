"""Time `holdall replay` and `holdall inspect` on long conversations: python -m benchmarks.inspection STEPS...

With HOLDALL_TEST_CHROMIUM set, it also times the page.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

from holdall import Workspace
from holdall.inspection import replay, trace, write_page
from holdall.messages import assistant, result, user
from holdall.testing import call
from tests.support.browser import Browser

WORDS = ["harbour", "traffic", "grew", "while", "costs", "fell", "in", "every", "quarter", "since", "spring"]
TRIES = 3


def messages(steps):
    """Results of 2 KB on average, and one of 120 KB in every 200 steps. Each names the next report."""
    rng = random.Random(0)
    yield user("Read every report.")
    for step in range(steps):
        lines = 1_500 if step % 200 == 199 else rng.randint(1, 50)
        prose = "\n".join(" ".join(rng.choices(WORDS, k=13)) for _ in range(lines))
        asked = call("fetch", report=f"R-{step:05}")
        yield assistant(asked)
        yield result(asked, f"Next: R-{step + 1:05}\n{prose}")


def time_in_page(browser, script):
    """The best of a few tries, in seconds, with the layout that follows."""
    timed = f"{{ const start = performance.now(); {script}; document.body.offsetHeight; "
    timed += "return performance.now() - start; }"
    return min(browser.value(timed) for _ in range(TRIES)) / 1e3


def time_page(binary, page):
    browser = Browser(binary, page.with_suffix(".profile"))
    try:
        opening = []
        for _ in range(TRIES):
            browser.open(page)
            opening.append(browser.value("performance.now()") / 1e3)
        moving = time_in_page(browser, "byId('previous').click()")
        searching = time_in_page(browser, "byId('search').value = 'R-00017'; search()")
    finally:
        browser.close()
    return [min(opening), moving, searching]


def measure(steps, folder):
    workspace = Workspace(folder / str(steps))
    page = folder / f"{steps}.html"
    recording = list(messages(steps))

    start = time.process_time()
    report = replay(recording, 128_000, workspace=workspace)
    replayed = time.process_time()
    write_page(page, trace(workspace, report.session))
    seconds = [replayed - start, time.process_time() - replayed]
    if binary := os.environ.get("HOLDALL_TEST_CHROMIUM"):
        seconds += time_page(binary, page)
    cells = [f"{steps:,}", f"{page.stat().st_size / 1e6:.0f} MB", *(f"{value:.2f} s" for value in seconds)]
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="+")
    options = parser.parse_args()
    print("| Steps | Page | Replay, CPU | Read and write the page, CPU | Open it | Move a step | Search |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for steps in options.steps:
            measure(steps, Path(scratch))
