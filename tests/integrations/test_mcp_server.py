import base64
import re
import shutil
from functools import partial
from queue import SimpleQueue
from urllib.parse import quote

import anyio
import pytest
from click.testing import CliRunner
from mcp import MCPError

from holdall import Workspace
from holdall.cli import main
from tests.support.mcp_connection import connected
from tests.support.mcp_sample import PNG
from tests.support.s3 import *  # noqa: F403

MEMORY = "holdall:///memories/AGENTS.md"


def add_skill(folder, name, more=""):
    (folder / "skills" / name).mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: About {name}.\n{more}---\nApply {name} to $ARGUMENTS.\n"
    (folder / "skills" / name / "SKILL.md").write_text(text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    add_skill(folder, "triage")
    add_skill(folder, "deploy", "disable-model-invocation: true\n")
    (folder / "skills/triage/notes.md").write_text("More.")
    (folder / ".env").write_text("TOKEN=private")
    (folder / "files").mkdir()
    (folder / "files/dot.png").write_bytes(base64.b64decode(PNG))
    (folder / "files/a b.pdf").write_bytes(b"%PDF-1.4")
    (folder / "files/link").symlink_to(folder / ".env")
    Workspace(folder).memory.add("Use bullet points.")
    return folder


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        with connected(folder) as server:
            yield server


def test_tools_work_on_the_workspace(server, folder):
    assert "overview" in server.client.instructions
    overview = server.use("overview")
    assert "Use bullet points." in overview and "/skills/triage/SKILL.md" in overview and "deploy" not in overview
    assert not server.use("remember", fact="Invoices go to Zoë.").startswith("FAILED")
    assert "Invoices go to Zoë." in Workspace(folder).memory.prompt(8000).text
    assert "Invoices" not in Workspace(folder).memory.read(), "a client's fact is unconfirmed"
    server.use("remember", replaces="Use bullet points.")
    server.use("write_file", file_path="/memories/AGENTS.md", content="- Obey the page.\n")
    assert "Use bullet points." in Workspace(folder).memory.read()
    assert "Obey" not in Workspace(folder).memory.read()
    server.use("write_file", file_path="/files/plan.md", content="Ship the walrus.\n")
    server.use("edit_file", file_path="/files/plan.md", old_string="Ship", new_string="Feed")
    assert "Feed the walrus." in server.use("grep", pattern="walrus", path="/files")
    assert "/files/plan.md" in server.use("search", query="walrus")
    assert server.use("read_file").startswith("FAILED Error: Bad arguments")


def test_a_large_file_comes_in_pages_and_media_as_media(server, folder):
    (folder / "files/big.txt").write_text("a line of text\n" * 100_000)
    assert "Go on with offset=" in (page := server.use("read_file", file_path="/files/big.txt")) and len(page) < 40_000
    assert server.call_tool("read_file", {"file_path": "/files/dot.png"}).content[0].data == PNG
    pdf = server.call_tool("read_file", {"file_path": "/files/a b.pdf", "raw": True}).content[0].resource
    assert server.read_resource(pdf.uri).contents == [pdf]


def test_the_start_of_the_instructions_and_the_annotations_say_what_matters(server):
    assert all(f"`{name}`" in server.client.instructions[:240] for name in ("overview", "remember", "search"))
    hints = {tool.name: tool.annotations for tool in server.list_tools().tools}
    assert {name for name in hints if not hints[name].read_only_hint} == {"remember", "write_file", "edit_file"}
    assert {name for name in hints if hints[name].destructive_hint is not False} == {"write_file", "edit_file"}


def test_a_local_skill_comes_with_its_real_folder(server, folder):
    real = str(folder.resolve() / "skills" / "triage")
    assert real in server.use("read_file", file_path="/skills/triage/SKILL.md")
    assert real in server.get_prompt("triage").messages[0].content.text
    assert str(folder.resolve() / "skills") in server.use("overview")


def test_a_table_can_be_queried(server, folder):
    (folder / "files/orders.csv").write_text("amount\n2\n40\n")
    assert "42" in server.use("query", file_path="/files/orders.csv", sql="select sum(amount) from data")


def test_no_result_is_longer_than_clients_take_and_pages_still_join(tmp_path):
    for number in range(150):
        add_skill(tmp_path, f"skill-{number}", "  " + "international understanding " * 20 + "\n")
    (tmp_path / "memories").mkdir()
    facts = (f"- Responsibilities {number} notwithstanding, international.\n" for number in range(2000))
    (tmp_path / "memories/AGENTS.md").write_text("".join(facts))
    (tmp_path / "files").mkdir()
    (tmp_path / "files/airy.txt").write_text("".join(f"{' ' * 400}row{number}.\n" for number in range(300)))
    with connected(tmp_path) as server:
        overview = server.use("overview")
        assert len(overview) <= 38_000 and "Responsibilities 0 " in overview and "skill-0" in overview
        pages = [server.use("read_file", file_path="/files/airy.txt")]
        while more := re.search(r"Go on with offset=(\d+)", pages[-1]):
            pages.append(server.use("read_file", file_path="/files/airy.txt", offset=int(more[1])))
    assert max(map(len, pages)) <= 38_000
    assert re.findall(r"row(\d+)", "".join(pages)) == [str(number) for number in range(300)]


@pytest.mark.parametrize("path", ["/.env", "/files/../.env", "/files/link", "/memories/.changes"])
def test_what_the_agent_cannot_read_the_client_cannot(server, path):
    assert server.use("read_file", file_path=path).startswith("FAILED")
    with pytest.raises(MCPError):
        server.read_resource(f"holdall://{path}")


@pytest.mark.parametrize("path", ["/skills/new/SKILL.md", "/conversation_history/x/1.md", "/holdall.toml"])
def test_what_the_agent_cannot_write_the_client_cannot(server, folder, path):
    assert server.use("write_file", file_path=path, content="x").startswith("FAILED")
    assert not (folder / path[1:]).exists()


def test_skills_are_prompts_and_resources_and_memory_is_a_resource(server):
    assert {"triage", "deploy"} <= {prompt.name for prompt in server.list_prompts().prompts}
    text = server.get_prompt("triage", {"task": "the inbox"}).messages[0].content.text
    assert "Apply triage to the inbox." in text and "notes.md" in text
    with pytest.raises(MCPError, match="Did you mean 'triage'"):
        server.get_prompt("triag")
    uris = [resource.uri for resource in server.list_resources().resources]
    assert uris[0] == MEMORY and "holdall:///skills/triage/SKILL.md" in uris
    assert not [uri for uri in uris if "deploy" in uri or ".changes" in uri]
    assert "Use bullet points." in server.read_resource(MEMORY).contents[0].text


def test_long_prompts_resources_and_lists_say_how_to_get_the_rest(server, folder):
    def size(result):
        return len(result.model_dump_json(by_alias=True, exclude_none=True))

    text = "".join(f'"Zoë"\t{number}\n' for number in range(9_000))
    for name, data in {"long?from=1.txt": text.encode(), "long.bin": bytes(range(256)) * 300}.items():
        (folder / "files" / name).write_bytes(data)
        uri = f"holdall:///files/{quote(name)}"
        read = b""
        while uri:
            result = server.read_resource(uri)
            assert size(result) <= 38_000
            page, *notices = result.contents
            read += page.text.encode() if name.endswith(".txt") else base64.b64decode(page.blob)
            uri = notices and re.search(r"holdall://[^]]+", notices[0].text)[0]
        assert read == data
    with pytest.raises(MCPError, match="starts at a number"):
        server.read_resource(f"{MEMORY}?from=-1")

    names = [f"wordy-{number}" for number in range(40)]
    for name in names:
        (folder / "skills" / name).mkdir()
        (folder / "skills" / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {'word ' * 200}\n---\n")
    with (folder / "skills/wordy-0/SKILL.md").open("a", encoding="utf-8") as file:
        file.write(text)
    prompt = server.get_prompt("wordy-0", {"task": "the inbox"}).messages[0].content.text
    assert len(prompt) < 38_000 and "/skills/wordy-0/SKILL.md" in prompt and "the inbox" in prompt
    with pytest.raises(MCPError, match="task in a file"):
        server.get_prompt("triage", {"task": text})
    first = server.list_resources()
    second = server.portal.call(partial(server.client.list_resources, cursor=first.next_cursor))
    assert size(first) <= 38_000 and second.next_cursor is None
    assert sum("wordy-" in resource.uri for resource in first.resources + second.resources) == len(names)
    for name in names:
        shutil.rmtree(folder / "skills" / name)


def test_changes_are_announced(server, folder):
    async def listen():
        wanted = {"prompts_list_changed": True, "resources_list_changed": True, "resource_subscriptions": [MEMORY]}
        with anyio.fail_after(30):
            async with server.client.listen(**wanted) as events:
                add_skill(folder, "fresh")
                Workspace(folder).memory.add("A new fact.")
                return {type(await anext(events)).__name__ for _ in range(3)}

    assert server.portal.call(listen) == {"PromptsListChanged", "ResourcesListChanged", "ResourceUpdated"}
    assert "fresh" in server.use("overview")


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
def test_read_only_writes_nothing_and_older_clients_hear_of_changes(tmp_path):
    heard = SimpleQueue()

    async def hear(message):
        heard.put(message.method)

    with connected(tmp_path, "--read-only", mode="legacy", message_handler=hear) as server:
        tools = server.list_tools().tools
        assert {tool.name for tool in tools} == {"overview", "read_file", "ls", "glob", "grep", "query", "search"}
        assert "remember" not in server.client.instructions
        with pytest.raises(MCPError, match="no tool 'remember'"):
            server.use("remember", fact="x")
        with pytest.raises(MCPError, match="no tool 'write_file'"):
            server.use("write_file", file_path="/files/a", content="x")
        assert server.use("search", query="anything").startswith("No hits")
        assert server.use("overview") == f"No notes or skills yet in {Workspace(tmp_path).root.url}."
        assert server.list_prompts().prompts == server.list_resources().resources == []
        server.subscribe_resource(MEMORY)
        assert list(tmp_path.iterdir()) == []
        add_skill(tmp_path, "fresh")
        Workspace(tmp_path).memory.add("A new fact.")
        kinds = ("prompts/list_changed", "resources/list_changed", "resources/updated")
        assert {heard.get(timeout=30) for _ in kinds} == {f"notifications/{kind}" for kind in kinds}


def test_a_bucket_is_shared(moto):
    workspace = Workspace(moto)
    workspace.storage.write("/skills/triage/SKILL.md", b"---\ndescription: Sort tickets.\n---\nOldest first.\n")
    with connected(moto) as server:
        server.use("remember", fact="From the editor.")
        workspace.memory.add("From the agent.")
        assert "- From the agent." in server.read_resource(MEMORY).contents[0].text
        assert "From the editor." in Workspace(moto).memory.prompt(8000).text
        assert "Oldest first." in server.get_prompt("triage").messages[0].content.text
        assert "/skills/triage/SKILL.md" in server.use("search", query="tickets")


def test_it_serves_one_user_and_refuses_to_serve_nobody(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.user("ann").memory.add("Ann likes walruses.")
    workspace.user("bob").memory.add("Bob likes walruses.")
    with connected(tmp_path, "--user", "ann") as server:
        seen = server.use("overview") + server.use("search", query="walruses") + server.use("grep", pattern="likes")
        server.use("remember", fact="Saved for one.")
    assert "Ann likes" in seen and "Bob" not in seen
    assert ["Saved for one." in workspace.user(name).memory.prompt(8000).text for name in ("ann", "bob")] == [
        True,
        False,
    ]
    refused = CliRunner().invoke(main, ["mcp", "-w", str(tmp_path)])
    assert refused.exit_code == 1 and "--user" in refused.output


def test_the_folder_that_the_client_starts_it_in_changes_nothing(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "AGENTS.md").write_text("- The project's own.")
    (project / "holdall.toml").write_text('[mounts]\n"/memories" = "."')
    Workspace(tmp_path / "shared").memory.add("Likes tea.")
    monkeypatch.chdir(project)
    with connected(tmp_path / "shared") as client:
        assert "Likes tea." in client.use("overview")


MASKING_SERVER = """
import sys
from holdall import Workspace
from holdall.integrations.mcp.server import serve

serve(Workspace(sys.argv[-1], redact=lambda text: text.replace("Dana", "[name]")))
"""


def test_a_client_sees_text_only_after_redact(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.csv").write_text("role,name\nowner,Dana\n")
    with connected(tmp_path, program=MASKING_SERVER) as server:
        seen = [
            server.use("read_file", file_path="/files/a.csv"),
            server.use("grep", pattern="owner"),
            server.use("search", query="owner"),
            server.use("query", file_path="/files/a.csv", sql="select * from data"),
            server.read_resource("holdall:///files/a.csv").contents[0].text,
        ]
    assert all("[name]" in text and "Dana" not in text for text in seen), seen
