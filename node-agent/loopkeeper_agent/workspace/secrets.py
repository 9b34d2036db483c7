"""Which of the harness credentials a session gets, and under which names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from loopkeeper_api.config import Config
from loopkeeper_api.profiles import Settings
from loopkeeper_api.session import Cause


@dataclass(frozen=True)
class Secrets:
    """Names only. The values go from the credentials into the environment, inside the session host."""

    keys: Mapping[str, str]  # by the variable that each fills
    withheld: frozenset[str]  # the keys that only other profiles name

    @staticmethod
    def of(config: Config, settings: Settings) -> "Secrets":
        named = {key for profile in config.profiles.values() for key in profile.secrets.values()}
        own = settings.profile.secrets
        return Secrets(own, frozenset(named - set(own.values())))

    def commands(self, overridden: Collection[str] = ()) -> list[str]:
        """Shell commands for after the launcher, which exports every key.

        They are sent with each command, so they also hold on a session host that knows nothing of profiles.
        """
        withheld = sorted(self.withheld - set(overridden))
        filled = [f'{variable}="${{{key}-}}"' for variable, key in self.keys.items()]
        return [" ".join([verb, *words]) for verb, words in (("unset", withheld), ("export", filled)) if words]

    def key_for(self, variable: str) -> str | None:
        return self.keys.get(variable) or (None if variable in self.withheld else variable)

    def variables(self, keys: Collection[str]) -> set[str]:
        """Those that are set, given the keys that the credentials have."""
        return {variable for variable in {*keys, *self.keys} if self.key_for(variable) in keys}

    def missing(self, keys: Collection[str], profile: str | None) -> Cause | None:
        if not (absent := sorted(set(self.keys.values()) - set(keys))):
            return None
        return Cause(
            reason="SecretMissing",
            message=f"profile {profile} needs {', '.join(absent)}, which the harness credentials lack; add it to that "
            f"Secret, or in embedded mode run `loopkeeper local secret set {absent[0]}`",
        )
