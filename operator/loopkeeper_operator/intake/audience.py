"""Who is heard: the people in the config, and those whom the operator has found in a team or a role."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from pydantic import AwareDatetime, ValidationError

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.meta import Model
from loopkeeper_api.names import digest
from loopkeeper_api.workitem import GITHUB, WorkItem
from loopkeeper_operator.intake.events import Person, Said

MEMBERS = "loopkeeper-members"  # the ConfigMap that holds each Members
LAPSE_SECONDS = 3600

# Quoted lines and code, in which a name addresses nobody.
_NOT_SPOKEN = re.compile(r"^ {0,3}>.*$|```(?s:.*?)(?:```|\Z)|`[^`\n]*`", re.MULTILINE)
_MENTION = re.compile(r"(?<![\w/@])@([A-Za-z0-9][\w/-]*)")


class Members(Model):
    """Of one team, or with one role in one repository."""

    read_at: AwareDatetime
    logins: frozenset[str]  # in lower case

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Members | None":
        try:
            return Members.model_validate_json(text)
        except ValidationError:
            return None


def team_key(team: str, provider: str = GITHUB) -> str:
    return _key("team", provider, team)


def role_key(role: str, item: WorkItem) -> str:
    return _key(role, item.provider, f"{item.owner}/{item.repo}")


def _key(kind: str, provider: str, name: str) -> str:
    """One name on two forges is two groups of people."""
    return f"{kind}.{digest(f'{provider}:{name}'.lower().removeprefix(f'{GITHUB}:'), 16)}"


@dataclass(frozen=True)
class Audience:
    config: ForgeConfig
    now: datetime
    account: str | None = None  # the operator's own login
    members: Callable[[str], str | None] = lambda _: None  # the stored Members for a key

    def authorizes(self, person: Person | None, item: WorkItem) -> bool:
        if person is None or person.bot:
            return False
        if self.config.authorizes(person.login):
            return True
        if self.is_agent(person):  # it has to have write access, and so it has the role
            return False
        keys = [team_key(team, self.config.provider) for team in self.config.authorized_teams]
        keys += [role_key(role, item)] if (role := self.config.authorized_role) else []
        groups = (Members.parse(self.members(key) or "") for key in keys)
        return any(
            person.login.lower() in group.logins and (self.now - group.read_at).total_seconds() < LAPSE_SECONDS
            for group in groups
            if group
        )

    def hears(self, said: Said) -> bool:
        return self.authorizes(said.actor, said.item) or self.is_review_bot(said)

    def is_review_bot(self, said: Said) -> bool:
        """Whether it is, or is part of, a listed bot's review."""
        if said.kind == "comment" or not said.actor or self.is_agent(said.actor):
            return False
        login = said.actor.login.lower()
        return any(login in (listed.lower(), f"{listed.lower()}[bot]") for listed in self.config.review_bots)

    def is_agent(self, person: Person) -> bool:
        return person.login.lower() in self._agents

    def is_aside(self, said: Said) -> bool:
        """Whether it waits for the next message. A review is for the agent unless it names only somebody else."""
        if self.config.hear == "all" or said.kind == "review" or self.is_review_bot(said):
            return False
        named = {name.lower() for name in _MENTION.findall(_NOT_SPOKEN.sub("", said.body))}
        ours = {name.removesuffix("[bot]") for name in (*self._agents, self.config.trigger_assignee.lower())}
        return not named & {*ours, "loopkeeper"} and (said.kind == "comment" or bool(named))

    def why_not(self, person: Person | None) -> str:
        if person is None:
            return "its author's account was deleted"
        if person.bot:
            return f"{person.login} is a bot"
        groups = self.config.authorized_teams or self.config.authorized_role
        key = self.config.provider
        more = f", nor known to be in {key}.authorizedTeams or to have {key}.authorizedRole" if groups else ""
        return f"{person.login} is not in {key}.authorizedUsers{more}"

    @property
    def _agents(self) -> set[str]:
        return {login.lower() for login in [*self.config.agent_users, self.account] if login}
