"""Reading a person's answer to a question."""

import re
from dataclasses import dataclass

from loopkeeper_api.turns import Question, QuestionKind

_VERDICT = re.compile(r"(?:(allow)(\s+always)?[.!]*|deny\b[\s.,:;!]*(.*))", re.IGNORECASE | re.DOTALL)
_NUMBERS = re.compile(r"#?[0-9]{1,3}(?:(?:\s*,\s*|\s+)#?[0-9]{1,3})*[.)]?")


class NotAnAnswer(ValueError):
    """Says what would work."""


@dataclass(frozen=True)
class Answer:
    allow: bool  # false also for a Choice that the person declines to make
    always: bool = False
    text: str = ""  # why it is denied, or what is chosen


def read_answer(question: Question, text: str) -> Answer:
    """Only the word allow grants a permission or a plan. A Choice's numbers become the options that they name."""
    text = text.strip()
    verdict = _VERDICT.fullmatch(text)
    if question.kind is not QuestionKind.CHOICE:
        if not verdict:
            raise NotAnAnswer(f"a {question.kind.lower()} takes allow, allow always, or deny with a reason")
        return Answer(bool(verdict[1]), bool(verdict[2]), verdict[3] or "")
    options = question.options
    if text.casefold() in map(str.casefold, options):
        return Answer(True, text=next(option for option in options if option.casefold() == text.casefold()))
    if verdict and verdict[1]:
        raise NotAnAnswer("the question is a choice, and takes a number or your own words")
    if verdict:
        return Answer(False, text=verdict[3])
    if not (options and _NUMBERS.fullmatch(text)):
        return Answer(True, text=text)
    numbers = [int(number) for number in re.findall("[0-9]+", text)]
    if not all(1 <= number <= len(options) for number in numbers):
        raise NotAnAnswer(f"the options are numbered 1 to {len(options)}; give one of those, or your own words")
    return Answer(True, text=", ".join(options[number - 1] for number in dict.fromkeys(numbers)))
