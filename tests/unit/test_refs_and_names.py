import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopkeeper_api.names import TMUX_NAME_PATTERN, as_tmux_name, directory_name, resource_name, tmux_name
from loopkeeper_api.workitem import WorkItem, parse

parts = st.text("abAB01._-", min_size=1, max_size=100).filter(lambda part: part not in (".", ".."))
numbers = st.integers(1, 10**12 - 1)
hosts = st.sampled_from(["github.com", "ghe.corp.io", "git.corp:8443"])
tickets = st.from_regex(r"[a-z]{1,8}:[A-Z0-9][A-Z0-9._-]{0,80}", fullmatch=True).filter(lambda r: r[:7] != "github:")
items = st.builds(WorkItem.github, parts, parts, numbers, hosts) | tickets.map(parse)


@given(parts, parts, numbers)
def test_every_spelling_is_one_item_with_one_resource_and_directory(owner, repo, number):
    plain = f"{owner}/{repo}#{number}"
    spellings = [
        plain,
        f" github:{plain}\r\n",
        f"GitHub:GITHUB.com/{plain.swapcase()}",
        f"https://github.com/{owner}/{repo}/issues/{number}#issuecomment-1",
        f"http://www.github.com/{owner}/{repo}/pull/{number}/files?w=1",
    ]
    found = [parse(spelling) for spelling in spellings]
    assert str(found[0]) == f"github:{plain}"
    assert len({(item, resource_name(item), directory_name(item)) for item in found}) == 1


@given(items)
def test_an_item_reads_back_as_it_is_written(item):
    assert parse(str(item)).path == item.path


@given(st.text() | st.text("ab1./:#\n %", max_size=12))
def test_any_text_is_a_safe_item_or_is_refused_with_the_forms(text):
    try:
        item = parse(text)
    except ValueError as error:
        assert "OWNER/REPO#NUMBER" in str(error)
    else:
        assert not {".", "..", ""} & set(item.path)
        assert re.fullmatch(TMUX_NAME_PATTERN, tmux_name(item))


@given(items, st.booleans())
def test_names_are_valid_wherever_they_are_used(item, hashed):
    name = tmux_name(item, hashed=hashed)
    assert re.fullmatch(TMUX_NAME_PATTERN, name)
    assert as_tmux_name(name) == name
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", resource_name(item))
    assert re.fullmatch(r"[a-z0-9-]{16,71}", directory_name(item))


@given(st.lists(st.builds(WorkItem.github, *[st.text("a_-", min_size=1, max_size=2)] * 2, st.just(1)), unique=True))
def test_items_that_look_alike_get_different_names(alike):
    for name_of in (resource_name, directory_name, lambda item: tmux_name(item, hashed=True)):
        assert len(set(map(name_of, alike))) == len(alike)


@pytest.mark.parametrize(
    ("ref", "name"),
    [
        ("github:octo/foo.js#15", "loop-github-octo-foo_js-15"),
        ("github:ghe.corp.io/Octo/r#1", "loop-github-ghe_corp_io-Octo-r-1"),
        ("jira:PROJ-7", "loop-jira-PROJ-7"),
    ],
)
def test_tmux_names(ref, name):
    assert tmux_name(parse(ref)) == name


@pytest.mark.parametrize("ref", ["o/..#1", "./r#1", "o/r#0", "o/r#01", "o/r#\u0661", "github:x", "o/r#1\nx", "o/r"])
def test_near_misses_are_refused(ref):
    with pytest.raises(ValueError, match="is not a work item"):
        parse(ref)
