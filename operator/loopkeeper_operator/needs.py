"""What a session needs a person for, read from its stage."""

from enum import Enum, auto

from loopkeeper_api.session import Session, Stage

QUESTION = "Question"  # observed.question is open
DIALOG = "Dialog"  # only the terminal can answer it
ASKED_IN_WORDS = "AskedInWords"  # the agent's last words end in a question
CRASH_LOOP = "CrashLoop"


class Need(Enum):
    QUESTION = auto()
    FAILURE = auto()


def need(session: Session) -> Need | None:
    """What the session needs a person for, going by its status."""
    if session.status.stage is not Stage.NEEDS_YOU:
        return None
    return Need.QUESTION if session.status.stage_reason in (QUESTION, DIALOG, ASKED_IN_WORDS) else Need.FAILURE
