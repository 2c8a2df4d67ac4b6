import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall.errors import InvalidInput
from holdall.storage.globs import covering, escape, fixed_folder, matching


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("*.{csv,xlsx}", "/a/b/pay.xlsx", "/a/pay.xls"),
        ("*.{md,{c,t}sv}", "/pay.tsv", "/pay.sv"),
        ("/a/*.md", "/a/b.md", "/a/b/c.md"),
        ("/a/**/*.md", "/a/b.md", "/b/a/c.md"),
        ("q[1-3]?.txt", "/q2a.txt", "/q4a.txt"),
        ("q[!1-3].txt", "/q4.txt", "/q2.txt"),
        ("note[1].md", "/note[1].md", "/note[2].md"),
        ("{a}{b", "/{a}{b", "/ab"),
        ("caf\u00e9*", "/cafe\u0301.md", "/cafe.md"),
    ],
)
def test_finding_and_hiding_read_a_pattern_alike(pattern, matched, unmatched):
    for matches in (matching(pattern), covering([pattern])):
        assert matches(matched)
        assert not matches(unmatched)


def test_hiding_ignores_case_and_covers_what_is_inside():
    assert covering(["./HR/"])("/a/hr/pay.csv")
    assert covering(["/"])("/a")
    assert not covering(["hr"])("/a/three")
    assert not matching("HR")("/hr")


@pytest.mark.parametrize(
    ("pattern", "folder"), [("*.md", "/p"), ("a/b/*.md", "/p/a/b"), ("/p/a*/b", "/p"), ("/q/*", "/p"), ("*/a", "/p")]
)
def test_only_the_fixed_folder_need_be_walked(pattern, folder):
    assert fixed_folder(pattern, "/p") == folder


@given(st.text("ab[]{},*?!^-é ", min_size=1))
def test_an_escaped_name_matches_itself(name):
    assert covering([escape(f"/{name}")])(f"/{name}")
    assert matching("x/*", f"/{name}")(f"/{name}/x/y")


def test_a_pattern_past_the_limits_is_refused():
    for pattern in ("", "a" * 10_001, "{a," * 11 + "}" * 11):
        with pytest.raises(InvalidInput, match="pattern"):
            matching(pattern)
