import subprocess

from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopkeeper_agent.workspace.branches import Refs, branch_name, free_branch, pushed_branch
from loopkeeper_api import workitem

_TRAPS = [".lock", "..", "/", "//", ".", "-", "@{", "@", "HEAD", "refs/", "\\", " ", "~", "a" * 90]
_PIECES = st.lists(st.sampled_from([*_TRAPS, "{title}", "{repo}", "{owner}"]) | st.text(max_size=3), max_size=6)
_TEXT = _PIECES.map("".join)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(before=_TEXT, after=_TEXT, title=_TEXT, repo=st.sampled_from(["api", ".github", "x.lock", "-a..b"]))
@example(before="{title}/", after="/{title}.lock", title="日本語", repo="api")
def test_whatever_the_pattern_makes_of_a_title_git_takes_as_a_branch(before, after, title, repo):
    name = branch_name(f"{before}{{number}}{after}", workitem.parse(f"octo/{repo}#4711"), title)
    for argument in (["--branch", name], [f"refs/heads/{name}"]):
        assert subprocess.run(["git", "check-ref-format", *argument], capture_output=True).returncode == 0, name
    assert "4711" in name and len(name) <= 200


_NAMES = st.sets(
    st.lists(st.sampled_from(["a", "A", "b", "b-2", "a-b", "a-b-2"]), min_size=1, max_size=3).map("/".join)
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(branches=_NAMES, tags=_NAMES)
def test_a_free_branch_collides_with_nothing_and_is_found_again_once_pushed(branches, tags):
    free = free_branch("a/b", Refs(branches, tags, "main"))
    for other in map(str.lower, branches):
        assert not f"{free}/".startswith(f"{other}/") and not other.startswith(f"{free}/")
    assert free not in tags
    if not pushed_branch("a/b", Refs(branches, tags, "main")):
        assert pushed_branch("a/b", Refs(branches | {free}, tags, "main")) == free
