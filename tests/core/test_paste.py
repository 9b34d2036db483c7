"""The guard on a paste, against a real tmux. The pane may have changed since the agent looked at it."""

import asyncio
from dataclasses import replace

import pytest

from loopkeeper_agent.tmux.client import Owner, Program, Tmux
from loopkeeper_agent.tmux.quoting import command
from tests.support.programs import embedded_bin
from tests.support.session_host import SessionHost
from tests.support.waiting import until


@pytest.mark.parametrize("change", [None, "input off", "another run", "dead"])
def test_text_and_tag_reach_only_the_live_run_that_they_were_meant_for(tmp_path, change):
    with SessionHost(tmp_path, {"PATH": f"{embedded_bin()}:/usr/bin:/bin"}) as host:
        tmux = Tmux(host.run_dir, lambda _: None, lambda _: None)

        async def connect():
            serving = asyncio.create_task(tmux.control.serve(connected := asyncio.Event()))
            await asyncio.wait_for(connected.wait(), 60)
            return serving

        def run(*words):
            return host.wait(tmux.control.run(command(*words)))

        serving = host.wait(connect())
        try:
            owner = Owner("item", "resource", "octo/repo#1", "loop-item", tmp_path)
            host.wait(tmux.start(owner, None, Program(["head", "-n", "1"], 1, None)))
            pane = tmux.panes["item"]
            if change == "input off":
                run("select-pane", "-d", "-t", pane.id)
            elif change == "dead":
                run("send-keys", "-t", pane.id, "Enter")
                until(lambda: host.wait(tmux.look("item")).dead, "the program to end")

            host.wait(tmux.paste(replace(pane, run=2) if change == "another run" else pane, "hello", "the-tag"))

            if not change:
                until(lambda: "hello" in host.wait(tmux.screen(pane))[0], "the text")
            assert host.wait(tmux.look("item")).sent == ("" if change else "the-tag")
            assert ("hello" in "".join(host.wait(tmux.screen(pane)))) == (not change)
            assert run("list-buffers") == []
        finally:
            run("set-option", "-g", "exit-unattached", "on")  # it then ends with the session host
            serving.cancel()
