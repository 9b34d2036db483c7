"""Turns the objects that only GitHub has into what intake speaks of."""

from dataclasses import replace
from datetime import datetime

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forges.github.objects import CheckRun, Comment
from loopkeeper_operator.forges.translation import FAILED, handle, on_diff
from loopkeeper_operator.intake.events import CheckFailed, Said, Subject


def commented_on_diff(item: WorkItem, comment: Comment, about: Subject | None, published: datetime) -> Said:
    outdated = comment.line is None and comment.original_line is not None
    first, last = (
        (comment.original_start_line, comment.original_line) if outdated else (comment.start_line, comment.line)
    )
    return replace(
        on_diff(item, comment, about, published),
        handle=handle(item, "pulls", comment.id),
        thread=comment.in_reply_to_id or comment.id,
        line=f"{first}-{last}" if first and last and first != last else str(last or ""),
        outdated=outdated,
    )


def check_failed(item: WorkItem, run: CheckRun) -> CheckFailed | None:
    if run.conclusion not in FAILED or run.completed_at is None:
        return None
    return CheckFailed(
        item=item,
        at=run.completed_at,
        check=run.name,
        commit=run.head_sha,
        conclusion=str(run.conclusion),
        url=run.html_url or "",
        summary="\n\n".join(filter(None, [run.output.title, run.output.summary])),
        run=run.id,
    )
