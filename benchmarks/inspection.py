"""Time `holdall inspect` on long replayed conversations: python benchmarks/inspection.py STEPS... [--keep FOLDER]

With HOLDALL_TEST_CHROMIUM set, it also times the page.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from holdall import Workspace
from holdall.inspection import replay, trace, write_page
from holdall.messages import assistant, result, user
from holdall.testing import call

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.browser import Browser

WORDS = ["harbour", "traffic", "grew", "while", "costs", "fell", "in", "every", "quarter", "since", "spring"]


def messages(steps):
    """Results of 2 KB on average, and one of 120 KB in every 200 steps."""
    rng = random.Random(0)
    yield user("Read every report.")
    for step in range(steps):
        lines = 1_500 if step % 200 == 199 else rng.randint(1, 50)
        yield assistant(f"Report {step} is next.", asked := call("fetch", number=step))
        yield result(asked, "\n".join(" ".join(rng.choices(WORDS, k=13)) for _ in range(lines)))


def measure(steps, folder):
    ws, name, page = Workspace(folder), f"steps-{steps}", folder / f"{steps}.html"
    if not ws.session(name).exists():
        replay(messages(steps), 128_000, workspace=ws, session=name)
    start = time.process_time()
    write_page(page, trace(ws, name))
    print(f"{steps:,} steps: written in {time.process_time() - start:.1f} s CPU, {page.stat().st_size / 1e6:.1f} MB")
    if binary := os.environ.get("HOLDALL_TEST_CHROMIUM"):
        browser = Browser(binary, folder / "profile")
        try:
            opened, moved = [], []
            for _ in range(3):
                browser.open(page)
                opened.append(browser.value("performance.now()"))
                for _ in range(5):
                    start = time.perf_counter()
                    browser.press("ArrowLeft")
                    browser.value("0")
                    moved.append(time.perf_counter() - start)
            print(f"  best times: opens in {min(opened) / 1e3:.2f} s, moves a step in {min(moved) * 1e3:.0f} ms")
        finally:
            browser.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="+")
    parser.add_argument("--keep", type=Path, help="Keep the conversations and pages here, and reuse them.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for steps in options.steps:
            measure(steps, (options.keep or Path(scratch)).absolute())
