"""Mounts, links, hidden files and the kinds of location."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem

from holdall import Mount, Workspace
from holdall.errors import Forbidden, HoldallError, InvalidInput, MissingExtra
from holdall.storage.local import LocalBackend

SKILL = "---\nname: report\ndescription: Write a report.\n---\nSteps.\n"
SECRETS = [".env", ".ENV.local", "app/prod.env", ".git/config", "app/.Git/HEAD", "tls/Server.PEM", ".ssh/a", "id_rsa"]


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def walked(files, path):
    return [info.path[len(path) + 1 :] for info in files.walk(path)]


def test_a_mount_is_read_only_unless_stated(tmp_path):
    docs = put(tmp_path / "docs", "a.md")
    files = Workspace(tmp_path / "ws", mounts={"docs": str(docs), "/work/out": Mount(docs, writable=True)}).files
    with pytest.raises(Forbidden, match=r"/docs is read-only.*/work/out"):
        files.write("/docs/b.md", b"b")
    files.write("/work/out/b.md", b"b")
    assert [info.path for info in files.walk("/")] == ["/docs/a.md", "/docs/b.md", "/work/out/a.md", "/work/out/b.md"]


def test_secrets_are_hidden_in_any_case_and_through_links(tmp_path):
    project = put(tmp_path / "project", *SECRETS, "app/main.py", ".gitignore", "keys.py")
    links = {"notes.txt": ".env", "repo": ".git", "alias": "app"}
    for link, target in links.items():
        (project / link).symlink_to(target)
    files = Workspace(tmp_path / "ws", mounts={"/p": Mount(project, writable=True)}).files
    assert walked(files, "/p") == [".gitignore", "alias/main.py", "app/main.py", "keys.py"]
    assert [info.path for info in files.list("/p/alias")] == ["/p/alias/main.py"]
    for name in [*SECRETS, "notes.txt", "repo/config", "alias/prod.env", "app/../.env", ".git/hooks/pre-commit"]:
        for use in (files.read, files.stat, files.list, files.delete, lambda path: files.write(path, b"x")):
            with pytest.raises(Forbidden, match="hidden"):
                use(f"/p/{name}")


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_file_named_credentials_is_hidden_and_source_in_such_a_folder_is_not(tmp_path, moto, place):
    location = {"disk": tmp_path, "bucket": moto}[place]
    hidden = ["Credentials", "deploy/token", "aws_credentials", "secrets.bak", "src/credentials/gcp.json"]
    hidden += ["credentials (1).json", "secrets copy.yaml", ".mcp.json.bak", "shop-123456-a1b2c3d4e5f6.json"]
    shown = ["src/credentials/load.py", "src/token/token.go"]
    for name in hidden + shown:
        Workspace(location).root.write(f"p/{name}", b"x")
    files = Workspace("memory://", mounts={"/p": f"{location}/p"}).files
    assert walked(files, "/p") == shown
    assert [info.path for info in files.list("/p/src/credentials")] == ["/p/src/credentials/load.py"]
    for name in hidden:
        with pytest.raises(Forbidden, match="hidden"):
            files.read(f"/p/{name}")


def test_secrets_are_hidden_in_a_bucket_too(moto):
    for name in [*SECRETS, "app/main.py"]:
        Workspace(moto).root.write(name, b"x")
    assert walked(Workspace("memory://", mounts={"/p": moto}).files, "/p") == ["app/main.py"]


def test_what_is_hidden_can_be_chosen(tmp_path):
    project = put(tmp_path / "project", ".env", "hr/pay.csv", "hr/a.md", "pay.csv")
    (project / "people").symlink_to("hr")
    mounts = {"/all": Mount(project, hide=()), "/some": Mount(project, hide=[*Mount.SECRETS, "HR/*.csv"])}
    files = Workspace(tmp_path / "ws", mounts=mounts).files
    assert files.read("/all/.env") == b".env"
    assert walked(files, "/some") == ["hr/a.md", "pay.csv", "people/a.md"]


def test_no_link_leads_out(ws, tmp_path):
    put(tmp_path, "files/a/real.txt", "files-private/b.txt", "conversation_history/a/0001.md")
    links = {"up": "..", "twin": "../files-private", "log": "../conversation_history/a/0001.md", "new": "../new.txt"}
    for link, target in {**links, "a/loop": "..", "self": "self"}.items():
        (tmp_path / "files" / link).symlink_to(target)
    os.mkfifo(tmp_path / "files/pipe")
    (tmp_path / "files/back\\slash").mkdir()
    assert walked(ws.files, "/files") == ["a/real.txt"]
    for path in ("/files/up/files-private/b.txt", "/files/twin/b.txt", "/files/log", "/files/new"):
        for use in (ws.files.read, lambda path: ws.files.write(path, b"x")):
            with pytest.raises(Forbidden, match="leads out"):
                use(path)
    ws.storage.delete("/files/twin")
    assert (tmp_path / "files-private/b.txt").exists()


@pytest.mark.parametrize("kind", ["local", "moto"])
def test_a_mount_around_the_workspace_is_no_way_into_its_records(kind, tmp_path, request):
    around = str(tmp_path) if kind == "local" else request.getfixturevalue("moto")
    ws = Workspace(f"{around}/ws", mounts={"/p": Mount(around, writable=True)})
    ws.session("a").extend([{"role": "user", "content": "hello"}])
    ways = ["ws/conversation_history/a/0001.md", "ws/Large_Tool_Results/a/b", "ws/skills/a/SKILL.md", "ws"]
    if kind == "local":
        (tmp_path / "link").symlink_to("ws/conversation_history")
        ways.append("link/a/0002.md")
    for way in ways:
        for use in (ws.files.delete, lambda path: ws.files.write(path, b"x")):
            with pytest.raises(Forbidden, match="another way to"):
                use(f"/p/{way}")
    ws.files.write("/p/ws/notes.md", b"fine")
    assert ws.session("a").export() == [{"role": "user", "content": "hello"}]


def test_the_standard_folders_can_each_be_somewhere_else(moto, tmp_path):
    with zipfile.ZipFile(tmp_path / "team.zip", "w") as archive:
        for name in ("report/SKILL.md", "report/.env", "../escape.md"):
            archive.writestr(name, SKILL)
    mounts = {
        "/skills": f"zip://::{tmp_path}/team.zip",
        "/memories": Mount(moto, writable=True),
        "/conversation_history": Mount(tmp_path / "logs", writable=True),
    }
    ws = Workspace("memory://", mounts=mounts)
    ws.memory.add("Use bullet points.")
    ws.session("a").extend([{"role": "user", "content": "hello"}])
    assert [skill.name for skill in ws.skills.list()] == ["report"]
    assert walked(ws.files, "/skills") == ["report/SKILL.md"]
    assert ws.files.read("/skills/report/SKILL.md", 4, 8) == b"name"
    assert b"Use bullet points." in Workspace(moto).root.read("AGENTS.md")
    assert "hello" in (tmp_path / "logs/a/0001.md").read_text()
    with pytest.raises(Forbidden):
        ws.files.write("/conversation_history/a/0001.md", b"forged")


def test_memory_mounted_as_a_plain_location_is_read_only(tmp_path):
    with pytest.raises(Forbidden, match="read-only"):
        Workspace("memory://", mounts={"/memories": tmp_path}).memory.add("A fact.")


def test_each_nameless_memory_workspace_is_its_own():
    Workspace("memory://").files.write("/files/a", b"a")
    assert Workspace("memory://").files.list("/files") == []


def test_a_local_filesystem_gets_the_local_guarantees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    local = fsspec.filesystem("file")
    for location in (local, DirFileSystem(str(tmp_path), local), f"file://{tmp_path}", f"local://{tmp_path}", "."):
        root = Workspace(location).root
        assert (type(root), root.url) == (LocalBackend, tmp_path.as_posix())


def test_a_local_folder_does_not_import_fsspec(tmp_path):
    code = (
        "import sys, holdall; holdall.Workspace().session().extend([{'role': 'user'}]); print('fsspec' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


def test_records_are_private_and_not_for_git(ws, tmp_path):
    ws.session("a").extend([{"role": "user", "content": "hello"}])
    assert os.name == "nt" or (tmp_path / "conversation_history").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / "conversation_history/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"location": "nosuch://a"}, "Protocol not known"),
        ({"location": "s3://"}, "Name a bucket"),
        ({"location": Path("s3://bucket/a")}, "two slashes"),
        ({"location": 5}, "not int"),
        ({"location": __file__}, "is a file"),
        ({"mounts": {"/docs": "no-such-folder"}}, "does not exist"),
        ({"mounts": {"/docs": "zip://::no-such.zip"}}, "no-such.zip"),
        ({"mounts": {"/conversation_history/a": "."}}, "Nothing can be mounted inside"),
    ],
)
def test_a_wrong_location_is_named(settings, message, moto):
    with pytest.raises(HoldallError, match=message):
        Workspace(**{"location": "memory://", **settings})


@pytest.mark.parametrize(
    ("url", "package", "extra"), [("S3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")]
)
def test_a_missing_extra_is_named(url, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtra, match=rf"\.\[{extra}\]"):
        Workspace(f"{url}://bucket/a")


def test_credentials_in_a_url_are_never_shown(moto):
    url = "s3://AKIAEXAMPLE:very/secret+key@bucket/a"
    with pytest.raises(InvalidInput, match=r"^s3://bucket/a: give credentials") as caught:
        Workspace(url)
    shown = [caught.value, Mount(url), Mount("s3://b", storage_options={"secret": "very/secret+key"})]
    shown += [Mount("sftp://ana:p@ss-secret@127.0.0.1/a"), Mount("https://127.0.0.1:1/a?sig=secret")]
    assert "secret" not in repr(shown)


def test_a_mounted_workspace_keeps_its_settings_and_borrowed_skills(tmp_path):
    put(tmp_path, "holdall.toml", ".claude/skills/a/SKILL.md")
    files = Workspace(tmp_path, mounts={"/p": Mount(tmp_path, writable=True)}).files
    assert walked(files, "/p") == [".claude/skills/a/SKILL.md"]
    for path in ("/p/.claude/skills/a/SKILL.md", "/p/.agents/skills/new/SKILL.md"):
        with pytest.raises(Forbidden, match="another way to"):
            files.write(path, b"x")


def test_hide_has_the_dialect_of_the_glob_tool_at_any_depth(tmp_path):
    project = put(tmp_path / "p", "a.csv", "q/b.XLSX", "c.md", "x/pay/d.txt", "pay/2024/e.txt", "pay/f.md")
    files = Workspace("memory://", mounts={"/p": Mount(project, hide=["*.{csv,xlsx}", "/pay/*.txt"])}).files
    assert walked(files, "/p") == ["c.md", "pay/f.md"]


def test_skills_and_instructions_from_elsewhere_are_there_from_the_start(tmp_path):
    put(tmp_path, "AGENTS.md")
    Workspace(tmp_path).root.write(".claude/skills/report/SKILL.md", SKILL.encode())
    for path in ("/skills/@claude/report/SKILL.md", "/instructions/AGENTS.md"):
        assert Workspace(tmp_path).files.read(path)
        assert path in [info.path for info in Workspace(tmp_path).files.walk("/")]


def test_a_pattern_with_an_unclosed_brace_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="hide nothing"):
        Mount(tmp_path, hide=["*.{csv"])
