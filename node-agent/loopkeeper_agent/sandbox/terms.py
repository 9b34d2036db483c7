"""What a session's sandbox may do, from the session and the config. Pure."""

from dataclasses import dataclass
from pathlib import Path

from loopkeeper_agent.gateway.policy import Forge, Policy
from loopkeeper_agent.workspace.checkout import issue_branch
from loopkeeper_agent.workspace.secrets import Secrets
from loopkeeper_api import workitem
from loopkeeper_api.config import Config
from loopkeeper_api.profiles import Settings
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.session import Cause, Session


@dataclass(frozen=True)
class Terms:
    session: Session
    config: Config
    settings: Settings
    hold: Cause | None = None  # why it may spend no more
    spent: float = 0

    @property
    def sandbox(self) -> Sandbox:
        """Also under `isolation: shared`, for a sandbox that still runs."""
        return self.config.sandbox.under(self.settings.profile.sandbox)

    @property
    def secrets(self) -> Secrets:
        return Secrets.of(self.config, self.settings)

    @property
    def env(self) -> dict[str, str]:
        return self.settings.harness.env if self.settings.harness else {}

    def policy(self, socket: Path, branch: str) -> Policy:
        """`branch` is the one that loopkeeper has checked out, if it has."""
        secrets = self.secrets
        return Policy(
            socket=str(socket),
            forge=self._forge(branch),
            allow=self.sandbox.network.allow,
            keys=dict(secrets.keys),
            withheld=sorted(secrets.withheld),
            settings=self.env,
            running=self.session.running,
            hold=self.hold.message if self.hold else None,
            budget=self.settings.budget,
            spent=self.spent,
            prices=self.config.prices,
        )

    def _forge(self, branch: str) -> Forge | None:
        session, item, profile = self.session, self.session.item, self.settings.profile
        if not (forge := self.config.forge(item)).has(
            item
        ):  # the token is for the configured host, and must go to no other
            return None
        pull, repository = session.status.pull_request, item.key.partition("#")[0]
        linked = map(workitem.parse, [*session.spec.linked_items, *([pull.ref] if pull else [])])
        numbers = {each.number for each in (item, *linked) if each.key.partition("#")[0] == repository}
        return Forge(
            kind=forge.provider,
            host=forge.netloc,
            api_url=forge.api,
            web_url=self.config.gitea.host if forge is self.config.gitea else "",
            clone_url=self.config.clone_url(item),
            repository=f"{item.owner}/{item.repo}",
            items=sorted(numbers),
            branches=[branch or issue_branch(session, profile.git.branch)],
            read_repositories=profile.readable_on(forge.provider),
        )
