"""A cluster that the latest release started is taken over while its sessions run."""

import json
import os
import signal

import psutil
import pytest

from tests.support import echo
from tests.support.echo import Echo, alive, wait_message
from tests.support.fake_model import FakeModel, Hold, Say
from tests.support.harness_setup import Coder, use_model
from tests.support.release import KINDS, LATEST, install_release
from tests.support.rig import SCRIPTS, UNSET, Rig
from tests.support.waiting import until

_SYSTEM = "/usr/local/bin:/usr/bin:/bin"
_OLD_CONFIG = {"github": {"maxWritesPerHour": UNSET, "maxWritesPerMinute": UNSET}}


def runs_old_code(rig, part, old):
    return str(old) in psutil.Process(rig.pid(part)).cmdline()[0]


@pytest.mark.long
def test_sessions_of_the_latest_release_run_on_first_beside_its_host_and_then_without_it(tmp_path):
    old = install_release(LATEST, tmp_path / "old")
    with FakeModel() as model, Rig(tmp_path, _OLD_CONFIG, {"PATH": f"{old}:{_SYSTEM}"}) as rig:
        use_model(rig, model, echo.config(), KINDS)
        running, retained = Echo(rig, "octo/repo#1").start(prompt="first"), Echo(rig, "octo/repo#2").start()
        wait_message(rig, running.send("old"), phase="Delivered")
        retained.set_state("retained")
        coders, turns = [], []
        for number, kind in enumerate(KINDS, 3):
            model.on(f"{kind} past", Say("An old answer."))
            model.on(f"{kind} present", turn := Hold(then=Say(f"{kind} has finished.")))
            coder = Coder(rig, model, kind, f"octo/repo#{number}").start(prompt=f"{kind} past")
            coder.in_turn = coder.send(f"{kind} present")
            coder.wait(turn.reached.is_set, "the turn")
            coders.append(coder)
            turns.append(turn)
        everybody = [running, retained, *coders]
        until(lambda: all(each.status["announced"] for each in everybody), "the announcements")
        pids = [rig.pane_pid(each.tmux) for each in everybody]
        assert "turns" not in json.loads((running.dir / "session.json").read_text())

        # As on a cluster, where Helm replaces all but the session host.
        rig.up_env["PATH"] = f"{SCRIPTS}:{_SYSTEM}"
        rig.up()
        for part in ("supervisor", "operator", "receiver", "node-agent", "terminal"):
            os.kill(rig.pid(part), signal.SIGKILL)
        rig.up()
        assert [runs_old_code(rig, part, old) for part in ("session-host", "node-agent")] == [True, False]
        running.send("beside the old host")
        running.wait_messages(["first", "old", "beside the old host"])
        for coder, turn in zip(coders, turns, strict=True):
            turn.release()
            wait_message(rig, coder.in_turn, reply=f"{coder.kind} has finished.")
            assert "promptReply" not in coder.observed
        fresh = Echo(rig, "octo/repo#9").start(prompt="new")
        os.kill(fresh.pid, signal.SIGKILL)
        fresh.wait_starts(2)
        fresh.set_state("killed")
        rig.set_credentials(API_DB="for the api alone")
        use_model(
            rig, model, echo.config(profiles={"api": {"repositories": ["octo/api"], "secrets": {"DB": "API_DB"}}})
        )
        given = [Echo(rig, ref).start().starts[0]["env"] for ref in ("octo/api#1", "octo/repo#10")]
        assert given[0]["DB"] == "for the api alone" and "for the api alone" not in given[1].values()

        rig.down()
        rig.up()
        assert not runs_old_code(rig, "session-host", old)
        running.send("with the new host")
        running.wait_messages(["first", "old", "beside the old host", "with the new host"])
        for coder in coders:
            wait_message(rig, coder.send(f"{coder.kind} future"), phase="Delivered")
            coder.wait_heard(f"{coder.kind} future")
            assert model.times_heard(f"{coder.kind} past") == 1
        assert [rig.pane_pid(each.tmux) for each in everybody] == pids
        assert all(map(alive, pids))
        assert [len(rig.github.comments("octo/repo", number)) for number in range(1, 5)] == [1] * 4
        assert "session.retained" in rig.loop("events", retained.ref).stdout
