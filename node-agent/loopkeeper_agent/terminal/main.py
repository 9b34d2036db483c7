"""`loopkeeper-terminal`."""

from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import run_program


def main() -> None:
    run_program(LiveConfig(None).follow)
