"""Somebody who is attached to the tmux server, in a session of their own."""

from contextlib import contextmanager

from tests.support.terminal import Terminal

SESSION = "_person"  # the rig leaves names with an underscore out of its list of sessions


@contextmanager
def attached_person(rig):
    """Afterwards their pane must be as they left it, and take their typing."""

    def server():
        return rig.tmux("display-message", "-p", "#{pid}", check=False).stdout

    first = server()
    with Terminal(["tmux", "new-session", "-s", SESSION, "sh", "-c", "echo mine; exec cat"], rig.env) as terminal:
        try:
            terminal.wait_for("mine")
            yield terminal
            if server() == first:  # some tests end the server
                assert rig.tmux("display-message", "-p", "-t", f"={SESSION}:", "#{pane_in_mode}").stdout == "0\n"
                terminal.type("still typing")
                terminal.wait_for("mine\nstill typing")
        finally:
            rig.tmux("kill-session", "-t", f"={SESSION}", check=False)
