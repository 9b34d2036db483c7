"""`kubectl loop budget`."""

import re

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format
from loopkeeper_cli.plugin import describing, sessions, steering
from loopkeeper_cli.plugin.kubectl import Kubectl


def read_dollars(text: str) -> float:
    """No comma: 1,500 is a thousand times as much to some people as to others."""
    if not (found := re.fullmatch(r"\$?([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)", text.strip())):
        raise Failure(f'"{text[:40]}" is not a budget; give US dollars as a number, like 20 or 2.50', 2)
    return float(found[1])


def show_or_set(ref: str, kubectl: Kubectl, amount: str | None, output: Format | None) -> None:
    budget = None if amount is None or amount.strip().lower() == "default" else read_dollars(amount)
    session = sessions.require(kubectl, ref)
    if amount is not None:
        session = sessions.change(kubectl, session, {"spec": {"budget": budget}})
    limit = describing.budget_of(kubectl, session)
    sentence = f"Cost of {session.item}: {describing.spent(session, limit)}" + ", with no budget" * (limit is None)
    held = " The release is past budget.perDay, which holds it back as well." * bool(session.status.over_daily_budget)
    steering.report(session, f"{sentence}.{held}", output)
