"""The choice of profile, harness and model on the forge: by label, and by the options of `/loop start`.

A choice is a set of fields for a session's spec. A name that the config lacks is passed on, for the status to explain.
"""

import re
from collections.abc import Iterable

from loopkeeper_api.config import Config
from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import MODEL_PATTERN, Session

Choices = dict[str, str | None]

USAGE = "/loop start [--profile NAME] [--harness NAME] [--model NAME]"

_LONGEST_NAME = 63
# A phone turns two hyphens into a dash.
_DASHES = "(?:--|[\N{EN DASH}\N{EM DASH}]-?)"
_OPTION = re.compile(rf"\s*{_DASHES}([A-Za-z]+)(?:(?:[^\S\n]*=[^\S\n]*|[^\S\n]+)(?!{_DASHES})(\S+))?")
_AROUND_A_VALUE = "`'\"\u2018\u2019\u201c\u201d,;."


class BadChoice(ValueError):
    """Says what would work. It repeats none of the user's words."""


def from_options(text: str, config: Config) -> tuple[Choices, str]:
    """The options at the start of what follows `/loop start`, and the rest, which is for the agent."""
    choices: Choices = {}
    while found := _OPTION.match(text):
        option, value = found[1].lower(), (found[2] or "").strip(_AROUND_A_VALUE)
        if option not in ("profile", "harness", "model"):
            raise BadChoice(f"that is not one of its options; write `{USAGE}`")
        if option in choices:
            raise BadChoice(f"--{option} is given twice; write `{USAGE}`")
        if not re.fullmatch(MODEL_PATTERN, value) or (option != "model" and len(value) > _LONGEST_NAME):
            raise BadChoice(f"--{option} needs the name of a {option} after it; write `{USAGE}`")
        choices[option] = (_harness(value, config) or value) if option == "harness" else value
        text = text[found.end() :]
    return choices, text.strip()


def from_labels(labels: Iterable[str], config: Config, forge: ForgeConfig) -> Choices:
    """From each label like `loopkeeper:NAME`. Of two harnesses or two profiles, the later label counts."""
    choices: Choices = {}
    for name in filter(None, map(forge.label_choice, labels)):
        harness = _harness(name, config)
        choices |= {"harness": harness} if harness else {"profile": name[:_LONGEST_NAME]}
    return choices


def for_session(session: Session, choices: Choices, config: Config) -> Choices:
    """What to change in the spec of a session that exists. Before it has started, a choice corrects a wrong name."""
    status = session.status
    if not status.harness:
        problem = settings_for(config, session).problem if choices else None
        wrong: Choices = {"harness" if problem.reason == "UnknownHarness" else "profile": None} if problem else {}
        return wrong | choices
    for field, fixed in (("harness", status.harness), ("profile", status.profile)):
        if (asked := choices.get(field)) and asked.lower() != (fixed or "").lower():
            has = f"the {field} {fixed}" if fixed else "no profile"
            raise BadChoice(
                f"this session started with {has}, and keeps that; "
                f"to choose another, first run `kubectl delete wis {session.name}`"
            )
    return {"model": choices["model"]} if "model" in choices else {}


def _harness(name: str, config: Config) -> str | None:
    """As the config spells it."""
    fitting = (known for known in config.harnesses if known.lower() == name.lower())
    return name if name in config.harnesses else next(fitting, None)
