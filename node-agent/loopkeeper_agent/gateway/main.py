"""The gateway's program. The host helper starts it, and speaks to it in JSON lines; see host/gateway.py."""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path

from loopkeeper_agent.gateway.listener import Listener
from loopkeeper_agent.gateway.policy import POLICY_FILE, Policy
from loopkeeper_api.runtime.program import run_program


def _say(**message: object) -> None:
    print(json.dumps(message), flush=True)


async def _serve() -> None:
    """Until the host helper goes away."""
    requests = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
    listeners: dict[Path, Listener] = {}
    while line := await requests.readline():
        request = json.loads(line)
        directory = Path(request["directory"])
        try:
            if request["serve"]:
                policy = Policy.model_validate_json((directory / POLICY_FILE).read_bytes())
                if directory not in listeners:
                    listeners[directory] = Listener(directory, policy, partial(_say, changed=directory.parent.name))
                await listeners[directory].apply(policy)
            elif listener := listeners.pop(directory, None):
                await listener.close()
            _say(error=None)
        except (OSError, ValueError) as error:
            # An earlier policy may allow more than the one that could not be read.
            if listener := listeners.pop(directory, None):
                await listener.close()
            _say(error=f"the gateway cannot serve the session: {error}")


if __name__ == "__main__":
    run_program(_serve)
