"""The examples of docs/prepare.md, as they stand there, with real uv and npm."""

import json
import os
import re
import sys

import pytest
import yaml

from tests.support import echo
from tests.support.checkout import ROOT
from tests.support.git_server import GitServer
from tests.support.package_index import PackageIndex
from tests.support.programs import node_bin
from tests.support.rig import merged, run


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/prepare.md").read_text(), re.DOTALL)


def locked_project(directory, files, command, env):
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    run(command, env, cwd=directory)
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.long
def test_the_python_and_the_node_example_work_and_a_second_session_downloads_nothing(rig, tmp_path):
    with GitServer(tmp_path / "remote") as server, PackageIndex() as index:
        index.add_wheel("greet", {"__init__.py": "def main(): print('hello from Python')"})
        index.add_npm_package("greet", "console.log('hello from Node')")
        path = os.pathsep.join([str(node_bin()), rig.env["PATH"]])
        tools = index.env | {"PATH": path, "UV_PYTHON": sys.executable}
        env = tools | {"HOME": str(tmp_path)}
        pyproject = '[project]\nname = "api"\nversion = "1"\ndependencies = ["greet"]\n'
        python = locked_project(tmp_path / "api", {"pyproject.toml": pyproject}, ["uv", "lock"], env)
        package = json.dumps({"dependencies": {"greet": "1"}})
        node = locked_project(tmp_path / "web", {"package.json": package}, ["npm", "i", "--package-lock-only"], env)
        for repo, files in {"octo/api": python | {".loopkeeper/setup": blocks("bash")[0]}, "octo/web": node}.items():
            server.create(repo)
            server.change(repo, files)
        config = echo.config(**server.config, harnesses={"echo": echo.harness(env=tools)})
        for block in blocks("yaml"):
            config = merged(config, yaml.safe_load(block))
        rig.set_credentials(GH_TOKEN=server.token, API_TEST_DB="postgres://test")
        rig.configure(config)

        for repo, words, database in [("octo/api", "Python", "postgres://test"), ("octo/web", "Node", None)]:
            for number, downloads in [(1, 1), (2, 0)]:
                index.downloads = 0
                start = echo.Echo(rig, f"{repo}#{number}").start().starts[0]
                assert run(["greet"], start["env"]).stdout == f"hello from {words}\n"
                assert (start["env"].get("DATABASE_URL"), index.downloads) == (database, downloads)
