"""Links in place of standard folders, credential files, owners, modes, and the privacy of stored text."""

import os
import subprocess
import sys

import pytest

from holdall import Mount, Workspace
from holdall.errors import Forbidden, InvalidInput

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and modes")

HELLO = [{"role": "user", "content": "hello"}]


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "clone/.git/hooks").mkdir(parents=True)
    (tmp_path / "clone/data").mkdir()
    (tmp_path / "private.txt").write_text("private")
    return tmp_path / "clone"


@pytest.mark.parametrize("target", ["..", "../missing", ".", ".git/hooks", "skills"])
@pytest.mark.parametrize("name", ["files", "memories", "conversation_history", "large_tool_results", "user_workspaces"])
def test_a_standard_folder_that_leads_elsewhere_is_refused(clone, name, target):
    (clone / name).symlink_to(target)
    with pytest.raises(InvalidInput, match=f"{name} is a link to"):
        Workspace(clone)


def test_a_link_is_followed_if_it_is_mounted_or_stays_in_a_folder_of_its_own(clone):
    (clone / "files").symlink_to("..")
    (clone / "memories").symlink_to("data")
    ws = Workspace(clone, mounts={"/files": Mount(clone / "files", writable=True)})
    ws.memory.add("Tea is green.")
    assert ws.files.read("/files/private.txt") == b"private"
    assert "Tea" in (clone / "data/AGENTS.md").read_text()


def test_a_link_that_appears_later_is_not_followed(clone):
    ws = Workspace(clone)
    (clone / "files").symlink_to("..")
    for use in (lambda: ws.files.read("/files/private.txt"), lambda: ws.files.list("/files")):
        with pytest.raises(Forbidden, match="has become a link"):
            use()


@pytest.mark.parametrize("target", ["..", "."])
def test_a_linked_skills_folder_shows_only_skills(clone, target):
    (clone / "skills").symlink_to(target)
    (clone / "notes.txt").write_text("private")
    (clone / target / "tea").mkdir()
    (clone / target / "tea/SKILL.md").write_text("---\nname: tea\ndescription: Brew.\n---\n")
    assert [info.path for info in Workspace(clone).files.walk("/skills")] in ([], ["/skills/tea/SKILL.md"])


CREDENTIALS = """.env secrets.yaml config/secrets.prod.yml k8s/db-secret.yaml .streamlit/secrets.toml .mcp.json
.cursor/mcp.json terraform.tfvars prod.auto.tfvars.json service-account.json gcp/myServiceAccountKey.json
client_secret_1.json .vault-token kubeconfig .htpasswd .cargo/credentials.toml .config/gh/hosts.yml wp-config.php
secrets.yaml.bak terraform.tfvars~ gcp-key.json api_keys.json secrets/db_password .authinfo cookies.txt"""
ORDINARY = "secrets.py secret_santa.md credentials.go tokens.json package.json main.tf config.yaml keys.csv"


def test_credential_files_are_hidden_in_files_and_mounts_and_ordinary_ones_are_not(tmp_path):
    for name in (CREDENTIALS + " " + ORDINARY).split():
        Workspace(tmp_path).storage.write(f"/files/{name}", b"x")
    files = Workspace(tmp_path, mounts={"/m": tmp_path / "files"}).files
    for top in ("/files", "/m"):
        assert [info.path for info in files.walk(top)] == [f"{top}/{name}" for name in sorted(ORDINARY.split())]
        for name in CREDENTIALS.split():
            with pytest.raises(Forbidden, match="hidden"):
                files.read(f"{top}/{name}")


def test_a_rewrite_keeps_owner_and_mode_but_not_setuid(ws, tmp_path):
    ws.memory.add("Tea is green.")
    ws.files.write("/files/run.sh", b"old")
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    modes = {tmp_path / "memories/AGENTS.md": 0o640, tmp_path / "files/run.sh": 0o6750}
    for path, bits in modes.items():
        os.chown(path, *owner)
        path.chmod(bits)
    ws.memory.add("Coffee is black.")
    ws.files.write("/files/run.sh", b"new")
    for path, bits in modes.items():
        assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (*owner, bits & 0o777)


WRITE_AS_A_USER = """
import os, sys, tempfile
from holdall import Workspace
Workspace(sys.argv[1]).files.write("/files/a", b"")  # This loads all that a write needs, while it can be read.
if os.geteuid() == 0:
    os.setuid(1234)
with tempfile.TemporaryDirectory(dir="/tmp") as root:
    files = Workspace(root).files
    files.write("/files/contract.md", b"signed")
    os.chmod(f"{root}/files/contract.md", 0o444)
    files.write("/files/contract.md", b"changed")
"""


def test_a_read_only_file_is_not_replaced(tmp_path):
    ended = subprocess.run([sys.executable, "-c", WRITE_AS_A_USER, tmp_path], capture_output=True, text=True)
    assert "contract.md is read-only" in ended.stderr


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away")
def test_what_root_makes_in_a_persons_workspace_is_theirs(tmp_path):
    os.chown(tmp_path, 1234, 4321)
    ws = Workspace(tmp_path)
    ws.session("a").extend([{"role": "user", "content": "Hello"}])
    ws.memory.add("Tea is green.")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {(1234, 4321)}


def test_execute_bits_survive_a_trip_through_s3(moto, ws, tmp_path):
    bucket = Workspace(moto).files
    for name, executable in (("run.sh", True), ("notes.md", False)):
        bucket.write(f"/files/{name}", b"x", executable=executable)
        bucket.update(f"/files/{name}", lambda data: data + b"edited")
        ws.files.write(f"/files/{name}", b"x", executable=bucket.stat(f"/files/{name}").executable)
        assert bool(mode(tmp_path / "files" / name) & 0o100) == executable


@pytest.mark.parametrize("ignored", [None, "", "*.tmp"])
def test_folders_that_were_there_before_become_private(tmp_path, ignored):
    folders = [tmp_path / name for name in ("conversation_history", "large_tool_results", "memories/.changes")]
    for folder in folders:
        folder.mkdir(0o755, parents=True)
        if ignored is not None:  # An empty one is what a full disk leaves.
            (folder / ".gitignore").write_text(ignored)
    ws = Workspace(tmp_path)
    for _ in range(2):
        ws.session("a").extend(HELLO)
        for folder in folders:
            assert mode(folder) == 0o700
            assert (folder / ".gitignore").read_text().split() == [*(ignored or "").split(), "*"]
            folder.chmod(0o755)


def test_a_folder_for_all_stays_open_and_a_linked_gitignore_is_not_written_through(tmp_path):
    shared = tmp_path / "tmp"
    shared.mkdir()
    shared.chmod(0o1777)
    (tmp_path / "bashrc").write_text("mine")
    (shared / ".gitignore").symlink_to("../bashrc")
    Workspace("memory://", mounts={"/conversation_history": shared}).session("a").extend(HELLO)
    assert (mode(shared), mode(shared / "a")) == (0o1777, 0o700)
    assert (tmp_path / "bashrc").read_text() == "mine"


def test_stored_prompts_are_hidden_by_every_way(tmp_path):
    ws = Workspace(tmp_path, mounts={"/p": Mount(tmp_path, hide=())})
    ws.storage.write("/conversation_history/a/.prompts/1.json", b"forgotten")
    assert not any(".prompts" in info.path for info in ws.files.walk("/"))
    for top in ("", "/p"):
        with pytest.raises(Forbidden):
            ws.files.read(f"{top}/conversation_history/a/.prompts/1.json")


def test_change_records_are_not_written_through_a_link(clone):
    (clone / "memories").mkdir()
    (clone / "memories/.changes").symlink_to("../..")
    with pytest.raises(InvalidInput, match="changes is a link to"):
        Workspace(clone)


@pytest.mark.parametrize("pattern", ["*.{csv, xlsx}", "pay\\*.xlsx"])
def test_a_pattern_hides_files_as_people_type_it(clone, pattern):
    (clone / "data/pay").mkdir()
    for name in ("may.xlsx", "notes.md"):
        (clone / "data/pay" / name).touch()
    files = Workspace(clone, mounts={"/data": Mount(clone / "data", hide=[pattern])}).files
    assert [info.path for info in files.walk("/data")] == ["/data/pay/notes.md"]
