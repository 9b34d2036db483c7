"""What an adapter reports about a harness's turns, questions and usage. Times are seconds since 1970."""

from dataclasses import dataclass, field

from loopkeeper_api.meta import Json, Model
from loopkeeper_api.names import digest
from loopkeeper_api.turns import QuestionKind, TurnFailure, TurnOutcome


@dataclass(frozen=True)
class Asked:
    key: str  # the same for as long as it is open, also for a new adapter object, and never used again
    kind: QuestionKind
    text: str  # Markdown; the first line can stand alone, like: Asks to run `npm test`
    at: float
    options: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"q{digest(self.key, 7)}"


@dataclass(frozen=True)
class EndedTurn:
    key: str  # the same each time it is read, and no other turn's
    outcome: TurnOutcome
    words: str  # the agent's last words, or the error as the program gives it
    started_at: float
    ended_at: float
    messages: frozenset[str] = frozenset()  # the ids of our messages that it read; none if a person typed it
    failure: TurnFailure | None = None
    resets_at: float | None = None  # for a usage limit


class Tokens(Model):
    input: int = 0  # not read from the cache; what was written to it counts here
    cached: int = 0
    output: int = 0
    cost: float | None = None  # in US dollars, if the program says

    def __add__(self, other: "Tokens") -> "Tokens":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Tokens(
            input=self.input + other.input,
            cached=self.cached + other.cached,
            output=self.output + other.output,
            cost=sum(costs) if costs else None,
        )


@dataclass(frozen=True)
class Reading:
    """The agent stores the cursor together with its totals, so that nothing is counted twice or missed."""

    cursor: Json  # small, and whatever the adapter needs to go on from here
    turns: list[EndedTurn] = field(default_factory=list)  # oldest first; a subagent's are left out
    usage: dict[str, Tokens] = field(default_factory=dict)  # by model; a subagent's is included
    progress_at: float | None = None  # the latest model answer or tool result in this reading
