"""`loopkeeper local secret`, and the keys that `up` takes from its environment."""

import stat

import pytest

from loopkeeper_cli.local import environment
from loopkeeper_cli.local.directory import Choices, LocalDir
from tests.support import echo
from tests.support.rig import clean_env, run
from tests.support.terminal import Terminal


@pytest.fixture
def local(tmp_path, monkeypatch):
    """A cluster's directory in which nothing runs."""
    local = LocalDir(tmp_path / "cluster")
    for directory in (local.credentials, local.secrets, local.locks):
        directory.mkdir(parents=True)
    local.save(Choices(str(tmp_path), {}, 2**50))
    monkeypatch.setattr("os.environ", clean_env(tmp_path / "home"))
    return local


def command(local, *args, input=None):
    return run(["loopkeeper", "local", *args, "--dir", local.root], clean_env(local.root.parent / "home"), input, False)


def stored(local):
    return {path.name: path.read_text() for path in local.credentials.iterdir()}


def test_a_stored_secret_outlasts_down_and_up_and_an_exported_one_does_not(local, monkeypatch, capsys):
    assert command(local, "secret", "set", "GH_TOKEN", input="\ufeffthe stored token \r\n").returncode == 0
    command(local, "secret", "set", "LOOPKEEPER_GITHUB_TOKEN", input="the operator's")
    monkeypatch.setenv("GH_TOKEN", "an old export")
    monkeypatch.setenv("OPENAI_API_KEY", "exported")
    environment.store_secrets(local)
    assert "the stored GH_TOKEN is used" in capsys.readouterr().err
    assert [line.split(None, 2) for line in command(local, "secret", "list").stdout.splitlines()[1:]] == [
        ["GH_TOKEN", "harnesses", "yes"],
        ["LOOPKEEPER_GITEA_WEBHOOK_SECRET", "loopkeeper", "yes"],
        ["LOOPKEEPER_GITHUB_TOKEN", "loopkeeper", "yes"],
        ["LOOPKEEPER_WEBHOOK_SECRET", "loopkeeper", "yes"],
        ["OPENAI_API_KEY", "harnesses", "until down"],
    ]
    command(local, "down")
    assert stored(local) == {"GH_TOKEN": "the stored token"}
    assert stat.S_IMODE((local.credentials / "GH_TOKEN").stat().st_mode) == 0o600
    assert (local.secrets / "LOOPKEEPER_GITHUB_TOKEN").read_text() == "the operator's"
    command(local, "secret", "unset", "GH_TOKEN")
    assert stored(local) == {}


@pytest.mark.parametrize(
    ("args", "value", "words"),
    [
        (["set", "KEY=hunter2"], "", "the value is typed at the prompt or piped in"),
        (["set", "KEY"], "\n", "the value is empty"),
        (["set", "KEY"], "x" * 70_000, "over the limit of 64Ki"),
        (["set", "PATH"], "x", "set by loopkeeper itself"),
        (["unset", "KEY"], "", "there is no secret KEY"),
    ],
    ids=range(5),
)
def test_a_slip_with_a_secret_is_explained_and_stores_nothing(local, args, value, words):
    done = command(local, "secret", *args, input=value)
    assert done.returncode and words in done.stderr and "hunter2" not in done.stderr
    assert stored(local) == {}


@pytest.mark.parametrize(
    ("switch", "own"),
    [
        ("CLAUDE_CODE_USE_BEDROCK", {"AWS_REGION", "AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK"}),
        ("CLAUDE_CODE_USE_VERTEX", {"CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"}),
        ("CLAUDE_CODE_USE_FOUNDRY", {"ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_RESOURCE"}),
    ],
)
def test_a_cloud_providers_variables_get_through_only_when_it_is_picked(local, monkeypatch, switch, own):
    for name in (*own, "ANTHROPIC_DEFAULT_OPUS_MODEL", "AZURE_STORAGE_KEY"):
        monkeypatch.setenv(name, "1")
    environment.store_secrets(local)
    assert stored(local) == {}
    monkeypatch.setenv(switch, "1")
    environment.store_secrets(local)
    assert set(stored(local)) == {switch, *own, "ANTHROPIC_DEFAULT_OPUS_MODEL"}
    environment.forget_secrets(local)
    assert stored(local) == {}


def test_a_secret_that_is_typed_is_not_shown_and_reaches_the_next_harness(rig, repo):
    with Terminal(["loopkeeper", "local", "secret", "set", "TYPED", "--dir", rig.dir], rig.env) as terminal:
        terminal.wait_for("TYPED:")
        terminal.type("open sesame\r")
        assert terminal.wait_exit() == 0 and "sesame" not in terminal.text
    rig.configure(echo.config())
    assert echo.Echo(rig, f"{repo}#1").start().starts[0]["env"]["TYPED"] == "open sesame"
