"""`loopkeeper-terminal`: what runs beside tmux for people, with no Kubernetes token.

`serve` is the container's program. The others are run by `kubectl loop`, which may be of another release, so their
arguments and output only ever grow. Each imports its own work, to start quickly.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from loopkeeper_api.layout import SESSIONS, SessionDir
from loopkeeper_api.runtime.settings import required
from loopkeeper_api.web import DOORS


def main() -> None:
    parser = argparse.ArgumentParser(prog="loopkeeper-terminal")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="run the web terminal while the config enables it")
    commands.add_parser("version", help="print the release")
    listening = commands.add_parser("listening", help="print whether the web terminal takes connections")
    listening.add_argument("door", choices=DOORS)
    connect = commands.add_parser("connect", help="join standard input and output to the web terminal")
    connect.add_argument("door", choices=DOORS)
    commands.add_parser("scrollback", help="print a session's screen and what has left it").add_argument("session")
    commands.add_parser("diff", help="print a session's change as a patch").add_argument("directory", type=_session_dir)
    commands.add_parser("check", help="print, as JSON, what this node has").add_argument("programs", nargs="*")
    asking = commands.add_parser("harness-version", help="print what a harness's command answers to --version")
    asking.add_argument("words", nargs="+")
    for name in ("transcript", "history"):
        reader = commands.add_parser(name, help=f"print a session's {name}")
        reader.add_argument("directory", type=_session_dir)
        reader.add_argument("--follow", action="store_true", help="go on until standard input ends")
    for name in DOORS:
        commands.add_parser(name, help="what a browser's terminal runs").add_argument("session", nargs="*")
    try:
        _run(parser.parse_args())
    except (BrokenPipeError, KeyboardInterrupt):
        os._exit(1)
    except OSError as error:
        sys.exit(str(error))


def _run(args: argparse.Namespace) -> None:
    match args.command:
        case "serve":
            from loopkeeper_agent.terminal import ttyd
            from loopkeeper_api.runtime.program import run_program

            run_program(ttyd.serve)
        case "version":
            from importlib import metadata

            print(metadata.version("loopkeeper"))
        case "listening":
            from loopkeeper_agent.terminal import doors

            print(str(doors.is_listening(DOORS[args.door])).lower())
        case "connect":
            from loopkeeper_agent.terminal import doors

            doors.join(DOORS[args.door])
        case "scrollback":
            from loopkeeper_agent.terminal import hub

            hub.scrollback(Path(required("RUN_DIR")), args.session)
        case "diff":
            from loopkeeper_agent.terminal import diff

            diff.show(Path(required("RUN_DIR")), args.directory)
        case "check":
            from loopkeeper_agent.terminal import check

            check.report(Path(required("RUN_DIR")), args.programs)
        case "harness-version":
            from loopkeeper_agent.terminal import check

            check.harness_version(Path(required("RUN_DIR")), args.words)
        case "transcript" | "history":
            from loopkeeper_agent.terminal import reading

            (reading.transcript if args.command == "transcript" else reading.history)(args.directory, args.follow)
        case _:
            from loopkeeper_agent.terminal import hub

            (hub.steer if args.command == "steer" else hub.watch)(Path(required("RUN_DIR")), " ".join(args.session))


def _session_dir(name: str) -> SessionDir:
    if not re.fullmatch("[a-z0-9-]+", name):
        raise argparse.ArgumentTypeError(f"{name!r} is not the name of a session's directory")
    return SessionDir(Path(required("DATA_DIR")) / SESSIONS / name)
