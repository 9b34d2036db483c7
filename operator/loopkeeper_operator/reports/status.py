"""The status block: where a session stands, in a few lines. Pure."""

from loopkeeper_api import workitem
from loopkeeper_api.config import Config
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import Session
from loopkeeper_api.turns import TurnFailure, Work
from loopkeeper_operator.intake.index import current_item, repository_of
from loopkeeper_operator.reports.quoting import code, inline


def block(session: Session, config: Config) -> str:
    lines = headline(session, config)
    if rows := [f"<li>{row}</li>" for row in (*_pull_request(session), *figures(session, config))]:
        lines += "\n" + "\n".join(["<ul>", *rows, "</ul>"])
    return lines


def headline(session: Session, config: Config) -> str:
    stage, said = session.status.stage or "Queued", note(session, config)
    return f"<p><b>{stage}</b>{f' · {inline(said)}' if said and said != stage else ''}</p>"


def note(session: Session, config: Config) -> str:
    if session.status.stage_reason == TurnFailure.OVER_BUDGET and not config.reports.cost:
        return "It has reached its budget"
    return session.status.note or ""


def figures(session: Session, config: Config) -> list[str]:
    """What changes all the time while the agent works."""
    seen, rows = session.status.observed, []
    if seen and seen.work and (seen.work.files or seen.work.commits):
        rows.append(f"Change: {_change(seen.work)}")
    if usage := seen and seen.usage:
        if usage.worked_seconds:
            rows.append(f"Time worked: {_duration(usage.worked_seconds)}")
        tokens = usage.input_tokens + usage.cached_tokens + usage.output_tokens
        if config.reports.cost and usage.cost_usd is not None:
            budget = settings_for(config, session).budget
            rows.append(f"Cost: ${usage.cost_usd:,.2f}")
            rows += [] if budget is None else [f"Budget: ${budget:,.2f}"]
        elif config.reports.cost and tokens:
            rows.append(f"Cost: {tokens:,} tokens, at no known price")
    return rows


def _pull_request(session: Session) -> list[str]:
    if not (pull := session.status.pull_request):
        return []
    try:
        item = workitem.parse(pull.ref)
    except ValueError:
        return []
    here = repository_of(item) == repository_of(current_item(session))
    name = f"#{item.number}" if here else f"{item.owner}/{item.repo}#{item.number}"
    checks = f", checks {pull.checks}" if pull.checks else ""
    return [f"Pull request: {name}, {inline(f'{pull.state}{checks}'.lower(), 100)}"]


def _change(work: Work) -> str:
    unpushed = f", {work.unpushed} not pushed" if work.unpushed else ""
    branch = f" on {code(work.branch)}" if work.branch else ""
    lines = f"+{work.insertions:,} -{work.deletions:,}"
    return f"{_counted(work.files, 'file')}, {lines}; {_counted(work.commits, 'commit')}{branch}{unpushed}"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _duration(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{seconds} s"
