"""What the agent does with tmux. Targets are ids, and no text from outside is ever a format or a command."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopkeeper_agent.tmux import pane as tags
from loopkeeper_agent.tmux.control import Control, TmuxRefused
from loopkeeper_agent.tmux.pane import FORMAT, Pane, parse_panes
from loopkeeper_agent.tmux.quoting import command, literal
from loopkeeper_api.layout import RELAY_SOCKET
from loopkeeper_api.names import TmuxName

_DIED = "loopkeeper-died"
_NO_SUCH_OPTION = "loopkeeper-no-paste"
_RESHAPED = (
    "%sessions-changed",
    "%session-renamed",
    "%unlinked-window-close",
    "%client-detached",
    "%window-pane-changed",
)
_SIZE = ("-x", 160, "-y", 48)  # until somebody attaches

_OPTIONS = {
    "exit-empty": "off",
    "default-terminal": "screen-256color",  # on every machine, unlike tmux-256color
    "escape-time": "10",
    "focus-events": "on",
    "mouse": "on",
    "update-environment": "",  # or the next respawn would inherit the SSH agent of whoever attached
    "status-interval": "0",
    "status-style": "bg=colour236,fg=colour252",
    "status-left-length": "600",
    "status-left": f"#[bold] #{{?{tags.REF},#{{{tags.REF}}},#S}} #[nobold] #{{{tags.STATE}}}"
    "#{?client_readonly, (read-only),} ",
    "status-right-length": "40",
    "status-right": " detach: Ctrl-b d ",
    "window-status-format": "#{?#{e|>:#{session_windows},1},#I:#W,}",
    "window-status-current-format": "#{?#{e|>:#{session_windows},1},#I:#W*,}",
}


class NameTaken(Exception):
    pass


@dataclass(frozen=True)
class Program:
    """What to run in a session's pane."""

    argv: Sequence[str]
    run: int
    recorder: Sequence[str] | None  # gets all its output on standard input
    remain: bool = True


@dataclass(frozen=True)
class Owner:
    item: str
    resource: str
    ref: str
    name: TmuxName
    directory: Path


class Tmux:
    def __init__(self, run_dir: Path, changed: Callable[[str], None], joined: Callable[[str], None]) -> None:
        """`changed(item)`: look at that session again. `joined(item)`: somebody attached who can type."""
        self.control = Control(run_dir / RELAY_SOCKET, self._notice)
        self.server = ""  # tells this server from any earlier one, whose pane ids it reuses
        self.version = ""
        self.panes: dict[str, Pane] = {}  # as last seen
        self.reshaped = asyncio.Event()  # something changed that only a sweep can pin down
        self._changed, self._joined = changed, joined
        self._arrivals: set[str] = set()

    async def set_up(self, history_limit: int) -> None:
        [facts] = await self.control.run(
            command("display-message", "-p", "#{client_name} #{version} #{pid}-#{start_time}")
        )
        client, self.version, self.server = facts.split()
        # Not with -p: that prints into the pane of whoever else is attached, whatever -c says.
        on_death = command("display-message", "-c", client, f"{_DIED} #{{{tags.ITEM}}}")
        await self.control.run(
            *(command("set-option", "-g", *option) for option in _OPTIONS.items()),
            command("set-option", "-g", "history-limit", history_limit),
            command("set-hook", "-g", "pane-died", on_death),
        )

    async def sweep(self) -> None:
        """Compare every session with what was last seen, in case a notice was missed or named no item."""
        arrivals, self._arrivals = self._arrivals, set()
        panes = parse_panes(await self.control.run(command("list-panes", "-a", "-F", FORMAT)))
        before, self.panes = self.panes, panes
        for item in before.keys() | panes.keys():
            if before.get(item) != panes.get(item):
                self._changed(item)
        if arrivals:
            row = f"#{{client_name}}\t#{{client_readonly}}\t#{{{tags.ITEM}}}"
            for line in await self.control.run(command("list-clients", "-F", row)):
                client, read_only, item = line.split("\t", 2)
                if client in arrivals and read_only == "0" and item in panes:
                    self._joined(item)

    async def look(self, item: str) -> Pane | None:
        """The item's session as it is now. None only when tmux clearly has none."""
        if not (known := self.panes.get(item)):
            return None
        try:
            lines = await self.control.run(command("list-panes", "-s", "-t", known.session_id, "-F", FORMAT))
        except TmuxRefused as error:
            if "can't find" not in str(error):
                raise
            lines = []
        return self._saw(item, lines)

    async def start(self, owner: Owner, pane: Pane | None, program: Program) -> None:
        """In the dead pane, keeping its scrollback, or else in a new session or window.

        tmux reads no output and notices no exit until the whole line has run, so even an instant exit is
        recorded and stays on the screen.
        """
        place = ("-c", literal(str(owner.directory)), "--", *program.argv)
        if pane and pane.run is not None:
            target = pane.id
            # A respawn wipes the visible screen. Resetting the terminal first pushes it into the history.
            steps = [command("send-keys", "-R", "-t", target), command("respawn-pane", "-t", target, *place)]
        elif pane:
            target = f"{pane.session_id}:"
            steps = [command("new-window", "-t", target, "-n", "harness", *place)]
        else:
            target = f"={owner.name}:"
            session = {tags.ITEM: owner.item, tags.NAME: owner.name, tags.RESOURCE: owner.resource, tags.REF: owner.ref}
            steps = [command("new-session", "-d", "-s", owner.name, "-n", "harness", *_SIZE, *place)]
            steps += [command("set-option", "-t", target, *tag) for tag in session.items()]
        steps.append(command("set-option", "-p", "-t", target, tags.RUN, program.run))
        steps.append(command("set-option", "-p", "-t", target, "remain-on-exit", "on" if program.remain else "off"))
        if program.run == tags.REPLAY:
            steps.append(command("set-option", "-p", "-t", target, "remain-on-exit-format", "(from the transcript)"))
        elif pane:
            steps.append(command("set-option", "-p", "-u", "-t", target, "remain-on-exit-format"))
        if program.recorder:
            steps.append(_pipe(target, program.recorder))
        try:
            self._saw(
                owner.item, await self.control.run(*steps, command("list-panes", "-s", "-t", target, "-F", FORMAT))
            )
        except TmuxRefused as error:
            if "duplicate session" in str(error):
                raise NameTaken from error
            raise

    async def has_session(self, name: TmuxName) -> bool:
        try:
            await self.control.run(command("has-session", "-t", f"={name}"))
        except TmuxRefused:
            return False
        return True

    async def record(self, pane: Pane, recorder: Sequence[str]) -> None:
        await self.control.run(_pipe(pane.id, recorder))

    async def paste(self, pane: Pane, data: str, tag: str) -> None:
        """Paste and tag the pane in one step inside tmux, and only into the run that the text was meant for."""
        buffer = f"loopkeeper{pane.id}"
        # tmux 3.3 crashes on a paste into a dead pane, and any version drops one while input is off.
        safe = f"#{{==:#{{pane_dead}}#{{pane_input_off}}-#{{{tags.RUN}}},00-{pane.run}}}"
        try:
            # An error drops the rest of the line. if-shell would be plainer, but tmux 3.6 never frees what that runs.
            await self.control.run(
                command("set-option", "-p", "-t", pane.id, f"#{{?{safe},{tags.SENT},{_NO_SUCH_OPTION}}}", tag),
                command("set-buffer", "-b", buffer, "--", data),
                command("paste-buffer", "-d", "-r", "-b", buffer, "-t", pane.id),
            )
        except TmuxRefused as error:
            if _NO_SUCH_OPTION not in str(error):
                raise

    async def screen(self, pane: Pane, *, styled: bool = False) -> list[str]:
        return await self.control.run(command("capture-pane", "-p", "-N", *(["-e"] if styled else []), "-t", pane.id))

    async def scrollback(self, pane: Pane) -> list[str]:
        return await self.control.run(command("capture-pane", "-p", "-J", "-S", "-", "-t", pane.id))

    async def label(self, pane: Pane, text: str) -> None:
        await self.control.run(command("set-option", "-t", pane.session_id, tags.STATE, text))

    async def restore_name(self, pane: Pane) -> None:
        await self.control.run(command("rename-session", "-t", pane.session_id, pane.name))

    async def reap(self) -> None:
        """tmux can miss an exit until its next child ends."""
        await self.control.run(command("run-shell", "-b", "true"))

    async def kill(self, pane: Pane) -> None:
        await self.control.run(command("kill-session", "-t", pane.session_id))
        self.panes.pop(pane.item, None)

    def _saw(self, item: str, lines: list[str]) -> Pane | None:
        if pane := parse_panes(lines).get(item):
            self.panes[item] = pane
        else:
            self.panes.pop(item, None)
        return pane

    def _notice(self, line: str) -> None:
        kind, _, rest = line.partition(" ")
        if kind == "%message" and (item := rest.removeprefix(f"{_DIED} ")) in self.panes:
            self._changed(item)
        elif kind == "%client-session-changed":
            self._arrivals.add(rest.partition(" ")[0])
            self.reshaped.set()
        elif kind in (*_RESHAPED, "%message"):
            self.reshaped.set()


def _pipe(target: str, argv: Sequence[str]) -> str:
    # pipe-pane expands strftime's % as well as formats.
    return command("pipe-pane", "-t", target, literal(f"exec {shlex.join(argv)}").replace("%", "%%"))
