"""How fast skills are scanned, beside Deep Agents, and how many real SKILL.md files load.

python benchmarks/skills.py [--skills 3 1000 10000]
python benchmarks/skills.py --corpus FOLDER
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from holdall import Workspace
from holdall.errors import InvalidInput
from holdall.frontmatter import one_line
from holdall.skills.skill import make_skill, read_document

WORDS = ["read", "write", "tables", "reports", "invoices", "charts", "when", "the", "user", "asks", "for", "weekly"]
BUDGET = 4000


def fill(folder, count):
    """Skills of 3 KB. A third have a plain description, a third a quoted one, a third a folded one and metadata."""
    rng = random.Random(count)
    for number in range(count):
        about, body = (" ".join(rng.choices(WORDS, k=length)) for length in (40, 500))
        fields = (about, f'"{about}"', f">-\n  {about}\nmetadata:\n  version: '1.0'")[number % 3]
        (skill := folder / "skills" / f"skill-{number}").mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\nname: skill-{number}\ndescription: {fields}\n---\n\n{body}\n")
    time.sleep(0.05)


def best(action, rounds=5, repeat=1):
    """Milliseconds of CPU time for one call."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        for _ in range(repeat):
            action()
        times.append((time.process_time() - start) * 1000 / repeat)
    return min(times)


def peer_scan(folder, count):
    from deepagents.backends import FilesystemBackend
    from deepagents.middleware.skills import _list_skills

    assert len(_list_skills(FilesystemBackend(root_dir=folder, virtual_mode=True), "/skills/")) == count


def measure(folder, count):
    fill(folder, count)
    skills, rounds = Workspace(folder).skills, 5 if count < 5000 else 2
    assert len(skills.list()) == count

    def edit():
        (folder / "skills/skill-0/SKILL.md").write_text(f"---\ndescription: {time.time_ns()}\n---\n")
        skills.menu(BUDGET)

    def start_run():
        skills.refresh()
        skills.menu(BUDGET)

    return (
        best(lambda: Workspace(folder).skills.menu(BUDGET), rounds),
        best(lambda: peer_scan(folder, count), rounds),
        best(lambda: skills.menu(BUDGET), repeat=200),
        best(start_run, rounds),
        best(edit, rounds),
    )


def survey(folder):
    """Each distinct file counts once. Where plain YAML can read the description, ours is compared with it."""
    tally = Counter()
    for data, path in {path.read_bytes(): path for path in folder.rglob("[Ss][Kk][Ii][Ll][Ll].md")}.items():
        tally["files"] += 1
        try:
            skill, _ = make_skill(document := read_document(data), str(path), path.parent.name)
        except InvalidInput as error:
            print(f"not loaded: {path}: {error}")
            continue
        tally["loaded"] += 1
        tally["with a description of their own"] += bool(document.fields.get("description"))
        try:
            strict = yaml.load(data.removeprefix(b"---").split(b"\n---")[0], yaml.CBaseLoader)["description"]
        except (yaml.YAMLError, TypeError, KeyError):
            continue
        tally["readable as plain YAML"] += 1
        if one_line(str(strict)) != skill.description:
            print(f"differs from plain YAML: {path}")
    print(*(f"{count:7,} {label}" for label, count in tally.items()), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--skills", type=int, nargs="+", default=[3, 1000, 10_000])
    parser.add_argument("--corpus", type=Path)
    options = parser.parse_args()
    if options.corpus:
        return survey(options.corpus)
    labels = ("cold scan", "Deep Agents", "quiet step", "run start", "after edit")
    print("skills", *(f"{label:>12}" for label in labels), " (ms of CPU)")
    for count in options.skills:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{count:6}", *(f"{figure:12.3f}" for figure in measure(Path(folder), count)))
    return None


if __name__ == "__main__":
    main()
