"""What the fake model can be told to answer, whichever API asks."""

import uuid
from dataclasses import KW_ONLY, dataclass, field


@dataclass(frozen=True)
class Usage:
    input: int = 0  # not read from the cache
    cached: int = 0
    output: int = 0

    def __add__(self, other):
        return Usage(self.input + other.input, self.cached + other.cached, self.output + other.output)


@dataclass
class Step:
    _: KW_ONLY
    usage: Usage | None = None  # by default the model's own `usage`


@dataclass
class Say(Step):
    text: str


@dataclass
class Run(Step):
    """A shell command. One that writes raises a permission dialog, unless those are turned off."""

    command: str
    background: bool = False  # the turn goes on without waiting for it


@dataclass
class Write(Step):
    """A new file."""

    path: str
    content: str


@dataclass
class Ask(Step):
    """A question to a person, with the options Left and Right."""

    question: str
    more: tuple[str, ...] = ()  # further questions in the same call

    @property
    def questions(self):
        options = [{"label": label, "description": f"Take {label}"} for label in ("Left", "Right")]
        return [{"question": text, "header": "Way", "options": options} for text in (self.question, *self.more)]


@dataclass
class Plan(Step):
    """A plan for a person to approve."""

    text: str


@dataclass
class Delegate(Step):
    """A subagent. Script its steps with words of this prompt."""

    prompt: str


@dataclass
class Call(Step):
    """Any tool, by the program's own name for it."""

    name: str
    arguments: dict


@dataclass
class Together(Step):
    """Several steps in one answer, such as words and two tool calls."""

    steps: list[Step]


@dataclass
class Refuse:
    """An API error, for every request until it is lifted. After that the answer is `then`."""

    status: int = 400
    message: str = "the model refuses"
    _: KW_ONLY
    then: Step = field(default_factory=lambda: Say("Done."))
    lifted: bool = False

    def lift(self):
        self.lifted = True


@dataclass
class Outage(Refuse):
    status: int = 500
    message: str = "Internal server error"


@dataclass
class UsageLimit(Refuse):
    status: int = 429
    message: str = "The usage limit has been reached"
    resets_at: int = field(kw_only=True)  # seconds since 1970


@dataclass
class BadKey(Refuse):
    status: int = 401
    message: str = "invalid x-api-key"


@dataclass
class NoCredit(Refuse):
    message: str = "Your credit balance is too low to access the Anthropic API."


@dataclass
class TooLong(Refuse):
    message: str = "prompt is too long: 2000001 tokens > 1000000 maximum"


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def texts(content):
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content or [] if "text" in block]
