import inspect
import pickle
import re
from contextlib import nullcontext

import pytest

from holdall import Middleware, Workspace
from holdall.errors import Forbidden
from holdall.messages import Media
from holdall.plans import run_plan
from holdall.plans.fence import Fence
from holdall.storage import Files
from holdall.testing import call
from tests.support.pdfs import make_pdf


def probes(path):
    return [
        call("read_file", file_path=path),
        call("grep", pattern="marg[i]n"),
        call("search", query="euros"),
        call("glob", pattern="*.md", path="/files"),
    ]


@pytest.mark.parametrize(
    "pattern", ["/files/internal/**", "/files/internal", "internal/", "internal/*.md", "COSTS.{md,csv}"]
)
def test_an_excluded_file_is_out_of_reach(agent, put, ws, tmp_path, pattern):
    put(path := "/files/internal/costs.md", "The margin is 11 euros.")
    put("/files/prices.md", "It sells for 49 euros.")
    (tmp_path / "files/link.md").symlink_to("internal/costs.md")
    more = [call("read_file", file_path="/files/link.md"), call("write_file", file_path=path, content="x", append=True)]
    worker = agent({"a": [probes(path)], "b": [probes(path) + more], "c": [probes(path)]})
    guarded = {"step": "b", "excludes": pattern, "requires": {"type": "search", "query": "euros"}}
    run_plan([{"step": "a"}, guarded, {"step": "c"}], worker)
    assert "11 euros" not in worker.model.shown("b", -1)  # not even from the first step's history
    read, _, found, listed, _, _ = worker.model.results("b")
    assert "excludes" in read and "49 euros" in found and "prices.md" in listed and "costs.md" not in listed
    assert ws.files.read(path) == b"The margin is 11 euros."
    assert all("11 euros" in text for name in "ac" for text in worker.model.results(name)[:3])


def test_excluded_memory_and_skills_leave_the_prompt(agent, put, tmp_path, caplog):
    (tmp_path / "AGENTS.md").write_text("- Sign as Ops, always.")
    put("/memories/AGENTS.md", "- Sign as Ops.")
    for name in ("haggle", "greet"):
        put(f"/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: How to {name}.\n---\nText.")
    worker = agent()
    run_plan([{"step": "a", "excludes": ["agents.md", "/skills/haggle/**"]}, {"step": "b"}], worker)
    wanted = ("Sign as Ops", "haggle", "greet")
    assert [[text in worker.model.shown(name) for text in wanted] for name in "ab"] == [
        [False, False, True],
        [True] * 3,
    ]
    assert not caplog.records


@pytest.mark.parametrize(
    ("excludes", "reached"),
    [
        ([], {"old", "r~a", "r~b", "r~c"}),
        (["chat_history_older_than_phase"], {"r~b", "r~c"}),
        (["chat_history"], {"r~c"}),
        (["*.md"], {"r~c"}),
    ],
)
def test_which_conversations_are_in_reach(agent, ws, excludes, reached):
    ws.session("old").extend([{"role": "user", "content": "# Step: long ago"}])
    worker = agent({"c": [call("grep", pattern="# Step", path="/conversation_history")]})
    first = {"phase": "p", "steps": {"step": "a"}, "summary": False}
    run_plan([first, {"phase": "q", "steps": [{"step": "b"}, {"step": "c", "excludes": excludes}]}], worker, "r")
    assert set(re.findall("^/conversation_history/([^/]+)", worker.model.results("c")[0], re.M)) == reached


def test_subagents_are_inside_the_fence_also_on_a_worker(agent, put):
    class Pickling(Middleware):
        def around_run(self, run, proceed):
            workspace, _ = pickle.loads(pickle.dumps((run.agent.workspace, run.agent.middleware[0])))
            listed.append([info.path for info in workspace.files.list("/files")])
            return proceed(run)

    put("/files/costs.md", "11 euros")
    scripts = {"a": [call("task", description="# Step: inner")], "inner": [probes("/files/costs.md")]}
    worker, listed = agent(scripts, middleware=[Pickling()]), []
    run_plan({"step": "a", "excludes": "costs.md"}, worker)
    assert "excludes" in worker.model.results("inner")[0] and "11 euros" not in worker.model.shown("inner", -1)
    assert listed == [[], []]


@pytest.mark.parametrize(
    "name", [name for name in vars(Files) if not name.startswith(("_", "mount", "provide", "excludes"))]
)
def test_no_method_of_files_passes_the_fence(ws, put, name):
    put("/files/costs.md", "11 euros")
    method = getattr(ws.excluding(Fence(("costs.md",))).files, name)
    _, _, *others = inspect.signature(getattr(Files, name)).parameters.values()
    with pytest.raises(Forbidden, match="excludes"):
        result = method("/files/costs.md", *(None for other in others if other.default is other.empty))
        with result if name == "hold" else nullcontext():  # These two do their work only when they are used.
            list(result)


def test_a_mount_of_the_whole_folder_is_no_way_round(agent, put, tmp_path):
    put("/files/internal/costs.md", "The margin is 11 euros.")
    (tmp_path / "prices.md").write_text("It sells for 49 euros.")
    scripts = {name: [probes("/project/files/internal/costs.md")] for name in "ab"}
    worker = agent(scripts, workspace=Workspace(tmp_path, mounts={"/project": tmp_path}))
    scripts["b"][0].append(call("grep", pattern="euros", path="/project"))
    run_plan([{"step": "a"}, {"step": "b", "excludes": "/files/internal/**"}], worker)
    assert "11 euros" in worker.model.shown("a", -1)
    assert "49 euros" in worker.model.shown("b", -1) and "11 euros" not in worker.model.shown("b", -1)


def test_an_excluded_note_is_not_even_listed(agent, put):
    put("/memories/AGENTS.md", "- Sign as Ops.")
    put("/memories/salaries.md", "Kim earns most.")
    run_plan({"step": "a", "excludes": "salaries.md"}, worker := agent())
    assert "Sign as Ops" in worker.model.shown("a") and not re.search("salaries|Kim", worker.model.shown("a"))


def test_a_step_without_raw_pdf_bytes_gets_text_by_every_way(agent, put):
    def download() -> Media:
        return Media("application/pdf", make_pdf(["Sent by post."]))

    put("/files/invoice.pdf", make_pdf(["Total: 40 euros."]))
    put("/files/scan.pdf", make_pdf([""]))
    reads = [call("read_file", file_path=f"/files/{name}.pdf") for name in ("invoice", "scan")]
    worker = agent({"a": [[*reads, call("download")]]}, tools=[download])
    run_plan({"step": "a", "requires": {"type": "artefact", "id": "invoice"}, "excludes": ["raw_pdf_bytes"]}, worker)
    invoice, scan, downloaded = worker.model.results("a")
    assert "Total: 40 euros." in worker.model.shown("a")
    assert "Total: 40 euros." in invoice
    assert "scan" in scan
    assert "Sent by post." in downloaded
    assert not any(message.media for message in worker.model.requests[-1].messages)
