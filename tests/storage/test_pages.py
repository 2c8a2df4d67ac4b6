import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from holdall import tokens
from holdall.errors import InvalidInput
from holdall.storage import Backend, Files, Mount, connect
from holdall.storage.pages import CURSOR, PagedFile

PIECES = st.sampled_from(
    ["\n", "\r\n", "\r", "\ufeff", "\u2028", "😀", "漢字", "word ", "x" * 300, "é" * 90, " " * 500]
)


def stored(data, backend=None):
    files = Files({"/": Mount(backend or connect("memory://"), writable=True)})
    files.write("/f", data)
    return files


def page(files, offset, limit=None, budget=1000):
    return PagedFile(files, files.stat("/f")).page(offset, limit, budget)


@given(st.lists(PIECES, max_size=40).map("".join), st.none() | st.integers(1, 3), st.integers(8, 200))
def test_pages_fit_and_join_to_the_file(text, limit, budget):
    files, offset, joined = stored(text.encode()), 0, ""
    while offset is not None:
        got = page(files, offset, limit, budget)
        assert got.line == joined.count("\n")
        assert got.total == text.count("\n") + (text[-1:] not in ("", "\n"))
        assert tokens.count(got.text) <= budget + 2
        assert got.text.count("\n") <= (limit or len(text))
        assert got.next is None or got.next > offset
        offset, joined = got.next, joined + got.text
    assert joined == text


@pytest.mark.parametrize("width", [16, 17])  # lines that end with each block of the index, and that do not
def test_any_line_of_a_large_file(width):
    files = stored(b"".join(b"%0*d\n" % (width - 1, number) for number in range(81_920)))
    for number in (81_919, 0, 16_383, 16_384, 16_385, 15_420, 15_421, 65_536):
        assert int(page(files, number, 1).text) == number
        assert page(files, CURSOR + number * width, 1).line == number
    for offset in (81_920, 90_000, CURSOR + 81_920 * width):
        with pytest.raises(InvalidInput, match="has 81920 lines"):
            page(files, offset)


def test_a_late_page_of_a_remote_object_is_one_range_the_second_time(tmp_path):
    fetched = []

    class Remote(Backend):
        remote = True

        def read(self, path, start=0, end=None):
            fetched.append(len(data := super().read(path, start, end)))
            return data

    files = stored((b"x" * 99 + b"\n") * 400_000, Remote(MemoryFileSystem(), str(tmp_path)))
    assert page(files, 0).total is None
    assert sum(fetched) < 1_000_000
    assert page(files, 399_000).total == 400_000
    fetched.clear()
    assert page(files, 350_000).start == 35_000_000
    assert len(fetched) == 1
    assert fetched[0] < 1_000_000
    files.write("/f", b"y\n" * 500_000)
    assert page(files, 350_000).start == 700_000
    files.delete("/f")
