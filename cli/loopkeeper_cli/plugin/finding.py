"""What one of the doctor's checks has found."""

from enum import StrEnum

from loopkeeper_api.meta import Model


class Result(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(Model):
    check: str
    result: Result
    detail: str
    fix: str | None = None


def passed(check: str, detail: str) -> Finding:
    return Finding(check=check, result=Result.OK, detail=detail)


def warned(check: str, detail: str, fix: str) -> Finding:
    return Finding(check=check, result=Result.WARNING, detail=detail, fix=fix or None)


def failed(check: str, detail: str, fix: str) -> Finding:
    return Finding(check=check, result=Result.FAILED, detail=detail, fix=fix or None)
