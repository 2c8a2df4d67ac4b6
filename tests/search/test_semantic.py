import os

import pytest

from holdall import HoldallError, Workspace


@pytest.mark.skipif(not os.environ.get("HOLDALL_TEST_SEMANTIC"), reason="set HOLDALL_TEST_SEMANTIC to download a model")
def test_meaning_is_found_with_no_shared_word(tmp_path, monkeypatch):
    for name, text in {"a": "My puppy chewed a sofa", "b": "Quarterly taxes are due", "c": "ORD-7741"}.items():
        Workspace(tmp_path).storage.write(f"/files/{name}.txt", text.encode())
    assert Workspace(tmp_path, semantic=False).search("dog damaged furniture") == []
    monkeypatch.setenv("HOLDALL_SEMANTIC", "1")
    ws = Workspace(tmp_path)
    assert ws.search("dog damaged furniture")[0].path == "/files/a.txt"
    assert ws.search("ORD-7741")[0].path == "/files/c.txt"
    ws.storage.delete("/files/a.txt")
    assert "/files/a.txt" not in [hit.path for hit in ws.search("dog damaged furniture")]


def test_a_folder_with_no_model_is_named(tmp_path, monkeypatch):
    pytest.importorskip("fastembed")
    monkeypatch.setenv("HOLDALL_EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(HoldallError, match="HOLDALL_EMBEDDING_MODEL"):
        Workspace(tmp_path, semantic=True).search("anything")
