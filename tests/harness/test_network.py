import re
from urllib.parse import urlsplit

from tests.support.fake_model import Run
from tests.support.harness_setup import UNATTENDED, harness_config
from tests.support.programs import conda_bin

ADDRESS = re.compile(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]*)"')


def test_program_behind_a_wrapper_works_and_reaches_only_the_model(rig, model, coder, tmp_path):
    """What it asks of its proxy, which is the model too, is checked after every test."""
    log = tmp_path / "calls"
    tracer = [conda_bin("strace") / "strace", "-f", "--seccomp-bpf", "-A", "-o", log]
    calls = ["-e", "trace=connect,sendto,sendmsg,sendmmsg,getsockname", "-e", "signal=none", "-s", "0"]
    command = [*map(str, tracer), *calls, *harness_config(coder.kind)["command"]]
    coder.configure(command=command, **UNATTENDED[coder.kind])
    model.on("build it", Run("true"))
    coder.start(prompt="build it")
    rig.kubectl("annotate", "wis", coder.name, "loopkeeper.dev/restartedAt=now")
    coder.wait(lambda: coder.events("session.respawned"), "the restart")
    coder.tell("resumed")
    assert coder.messages == ["build it", "resumed"]

    own, reached = set(), set()
    for line in log.read_text().splitlines():
        (own if "getsockname" in line else reached).update(ADDRESS.findall(line))
    # Codex also talks to a server inside itself.
    assert reached - own == {(str(urlsplit(model.url).port), "127.0.0.1")}
