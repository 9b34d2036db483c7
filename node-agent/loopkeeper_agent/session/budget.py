"""What a session has cost, and whether it may spend more. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopkeeper_agent.harness.reading import Tokens
from loopkeeper_agent.session.turns import TurnLog, moment
from loopkeeper_api.config import Config, Price
from loopkeeper_api.session import Cause
from loopkeeper_api.turns import DaySpend, TurnFailure, Usage

PRICE_UNKNOWN = "PriceUnknown"
_MILLION = 1_000_000


@dataclass(frozen=True)
class Limits:
    budget: float | None
    over_daily_budget: bool
    model: str | None = None  # one that will be used and whose cost the harness does not report
    counted: float = 0  # by the gateway, which also sees requests that the harness has not made


def cost(usage: Mapping[str, Tokens], prices: Mapping[str, Price]) -> float:
    """Of the models whose cost is known."""
    total = 0.0
    for model, used in usage.items():
        if used.cost is not None:
            total += used.cost
        elif price := prices.get(model):
            cached = price.input if price.cached_input is None else price.cached_input
            total += (used.input * price.input + used.cached * cached + used.output * price.output) / _MILLION
    return round(total, 6)


def unpriced(usage: Mapping[str, Tokens], prices: Mapping[str, Price]) -> list[str]:
    return sorted(model for model, used in usage.items() if used.cost is None and model not in prices)


def after_spending(log: TurnLog, spent: Mapping[str, Tokens], prices: Mapping[str, Price], now: float) -> TurnLog:
    # Kept apart, or the tokens that came with no cost would never be priced.
    spent = {model if used.cost is None else f"{model} with cost": used for model, used in spent.items()}
    usage = log.usage | {model: log.usage.get(model, Tokens()) + used for model, used in spent.items()}
    today = moment(now).date().isoformat()
    before = log.day.cost_usd if log.day and log.day.date == today else 0
    return log.but(usage=usage, day=DaySpend(date=today, costUSD=round(before + cost(spent, prices), 6)))


def usage_of(log: TurnLog, prices: Mapping[str, Price]) -> Usage | None:
    if not log.usage and not log.worked:
        return None
    total = sum(log.usage.values(), Tokens())
    return Usage(
        input_tokens=total.input,
        output_tokens=total.output,
        cached_tokens=total.cached,
        costUSD=cost(log.usage, prices) if log.usage and not unpriced(log.usage, prices) else None,
        worked_seconds=int(log.worked),
        day=log.day,
    )


def is_limited(limits: Limits, config: Config) -> bool:
    return limits.budget is not None or config.budget.per_day is not None


def hold(log: TurnLog, limits: Limits, config: Config) -> Cause | None:
    """Why the session may not spend more."""
    if not is_limited(limits, config):
        return None
    planned = {limits.model: Tokens()} if limits.model else {}
    if unknown := unpriced(planned | log.usage, config.prices):
        message = f"There is a budget, and no price for the model {', '.join(unknown)}. Add it to prices in the config."
        return Cause(reason=PRICE_UNKNOWN, message=message)
    if limits.budget is not None and (spent := max(cost(log.usage, config.prices), limits.counted)) >= limits.budget:
        message = f"It has spent ${spent:,.2f} of its ${limits.budget:,.2f} budget. "
        more = int(max(limits.budget, spent) * 2) or 1
        return Cause(
            reason=TurnFailure.OVER_BUDGET, message=f"{message}`/loop budget {more}` or spec.budget raises it."
        )
    if limits.over_daily_budget:
        message = (
            "All sessions together have spent budget.perDay. It carries on at midnight UTC, or when that is raised."
        )
        return Cause(reason=TurnFailure.OVER_BUDGET, message=message)
    return None
