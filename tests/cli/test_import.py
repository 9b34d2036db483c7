"""`kubectl loop import`."""

import json

import pytest

from loopkeeper_cli.plugin import registry
from tests.support import echo
from tests.support.rig import SESSIONS


def old_shape(ref, **more):
    target = "loop-" + ref.translate(str.maketrans(":/#", "---"))
    return {"workItem": {"ref": ref}, "harness": "echo", "status": "active", "tmuxTarget": target} | more


def new_shape(ref, *linked, **more):
    entry = {"harness": "echo", "status": "active", "harnessSessionId": "", "cwd": "work", "tmuxTarget": ""}
    return {"version": 2, "workItem": ref, "sessions": dict.fromkeys(linked, entry) | {ref: entry | more}}


def test_both_shapes_are_imported_once_and_each_skipped_file_is_named(rig, repo, tmp_path):
    rig.configure(echo.config())
    files = {
        "dotted.json": old_shape(
            f"github:{repo}.js#1", runner="tmux", pullRequests=[old_shape(f"github:{repo}.js#10")]
        ),
        "closed.json": old_shape(f"github:{repo}#2", status="closed"),
        "linked.json": new_shape(f"github:{repo}#3", f"github:{repo}#30", status="paused"),
        "other-harness.json": old_shape(f"github:{repo}#4", harness="cursor"),
        "poll-state.json": {"cursor": 1},
    }
    for name, document in files.items():
        (tmp_path / name).write_text(json.dumps(document))
    (tmp_path / "cut\x1b[2J.json").write_text('{"workItem": ')
    (tmp_path / "notes.txt").touch()

    planned = rig.loop("import", tmp_path, "--dry-run", check=False)
    assert planned.stdout.count("would import") == 3 and rig.api.list(SESSIONS) == []
    done = rig.loop("import", tmp_path, check=False)
    assert done.returncode == 1 and "2 of the files" in done.stderr
    for line in (
        "skipped cut\\x1b[2J.json: it is not JSON",
        "skipped notes.txt: it is not a .json file",
        'skipped other-harness.json: no harness "cursor"',
        "skipped poll-state.json: it is not about a work item",
        "What does not carry over: conversations",
    ):
        assert line in done.stdout

    made = {body["spec"]["workItem"][-1]: body for body in rig.api.list(SESSIONS)}
    specs = [made[number]["spec"] for number in sorted(made)]
    assert [(s["state"], s["paused"], s["announce"], s.get("linkedItems")) for s in specs] == [
        ("running", False, False, [f"github:{repo}.js#10"]),
        ("retained", False, False, None),
        ("running", True, False, [f"github:{repo}#30"]),
    ]
    tmux = rig.wait_phase(made["1"]["metadata"]["name"], "Running")["status"]["tmuxSession"]
    assert tmux.endswith("_js-1") and tmux in rig.tmux_sessions() and f"tmux name {tmux}" in done.stdout

    for name in ("other-harness.json", "cut\x1b[2J.json"):
        (tmp_path / name).unlink()
    assert rig.loop("import", tmp_path).stdout.count("is there already") == 3
    assert {body["metadata"]["uid"] for body in rig.api.list(SESSIONS)} == {b["metadata"]["uid"] for b in made.values()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "item-1.json"
    path.write_text(json.dumps(new_shape("github:a/b#1", "a/b#2"), indent=2), encoding=encoding, newline="\r\n")
    entry = registry.read(path)
    assert (str(entry.item), entry.spec["linkedItems"]) == ("github:a/b#1", ["github:a/b#2"])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "no workItem"),
        (old_shape("github:a/b#1", status="sleeping"), "status: Input should be 'active', 'paused' or 'closed'"),
        (old_shape("nonsense"), "is not a work item"),
        (new_shape("github:a/b#1") | {"sessions": []}, "no entry for github:a/b#1"),
        ({"padding": "x" * 2**20}, "over 1Mi"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, document, cause):
    (tmp_path / "item-1.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=cause):
        registry.read(tmp_path / "item-1.json")
