"""Which profile an item gets, and what a session's settings come to: its spec, then its profile, then the config."""

from dataclasses import dataclass

from loopkeeper_api.config import Config, Harness
from loopkeeper_api.profile_config import Profile, specificity
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.session import Cause, Isolation, Session
from loopkeeper_api.workitem import WorkItem

NO_PROFILE = Profile(repositories=[])


@dataclass(frozen=True)
class ProfileChoice:
    name: str | None  # None if there is no profile for the item, or the one that was asked for is refused
    why: str  # for people
    refused: Cause | None = None  # UnknownProfile or ProfileRefused


@dataclass(frozen=True)
class Settings:
    profile_name: str | None
    profile: Profile  # NO_PROFILE, which has the defaults, if there is none
    harness_name: str
    harness: Harness | None  # with the session's model, permissions, instructions and env; None if it is unknown
    budget: float | None
    priority: int
    sandbox: Sandbox | None  # with the profile's overrides; None under `isolation: shared`
    problem: Cause | None  # UnknownProfile, ProfileRefused or UnknownHarness: the harness must not be started


def choose_profile(config: Config, item: WorkItem, asked: str | None = None) -> ProfileChoice:
    """The profile that was asked for, in any letter case, if it serves the item. Otherwise the best match."""
    # Another host's octo/api is somebody else's, and must not get this one's secrets.
    here = config.forge(item).has(item)
    subject = f"{item.provider}:{item.owner}/{item.repo}".removeprefix("github:") if here else str(item)
    fitting = {name: pattern for name, profile in config.profiles.items() if here and (pattern := profile.match(item))}
    if asked:
        name = next((known for known in config.profiles if known.lower() == asked.lower()), None)
        if name in fitting:
            return ProfileChoice(name, f"it was asked for, and its pattern {fitting[name]} matches {subject}")
        usable = f"{subject} can use: {', '.join(sorted(fitting))}" if fitting else f"no profile serves {subject}"
        if name:
            refused = Cause(reason="ProfileRefused", message=f"profile {name} is for other repositories; {usable}")
        else:
            refused = Cause(reason="UnknownProfile", message=f'no profile "{asked}" in the config; {usable}')
        return ProfileChoice(None, refused.message, refused)
    if not fitting:
        return ProfileChoice(None, f"no profile serves {subject}" if config.profiles else "the config has no profiles")
    best, *others = sorted(fitting, key=lambda name: specificity(fitting[name]), reverse=True)
    beaten = f", and is more specific than {fitting[others[0]]} of {others[0]}" if others else ""
    return ProfileChoice(best, f"its pattern {fitting[best]} matches {subject}{beaten}")


def settings_for(config: Config, session: Session) -> Settings:
    """status.profile is resolved together with status.harness. Until then, this is what the session would get."""
    spec, status = session.spec, session.status
    if status.harness and not status.profile:
        choice = ProfileChoice(None, "it started without one")
    else:
        choice = choose_profile(config, session.item, status.profile or spec.profile)
    profile = config.profiles[choice.name] if choice.name else NO_PROFILE
    usual = profile.harness or config.default_harness
    name = status.harness or spec.harness or usual
    problem = choice.refused
    sandbox = config.sandbox.under(profile.sandbox) if config.isolation is Isolation.SANDBOX else None
    if harness := config.harnesses.get(name):
        unattended = sandbox and "permissions" not in harness.model_fields_set
        changes = {
            # One program's model means nothing to another.
            "model": spec.model or (profile.model if name == usual else None) or harness.model,
            "permissions": profile.permissions or ("all" if unattended else harness.permissions),
            "instructions": "\n\n".join(filter(None, [harness.instructions, profile.instructions])),
            "env": {key: value for key, value in (harness.env | profile.env).items() if key not in profile.secrets},
        }
        harness = harness.model_copy(update=changes)
    elif not problem:
        problem = Cause(reason="UnknownHarness", message=config.no_such_harness(name))
    return Settings(
        profile_name=choice.name,
        profile=profile,
        harness_name=name,
        harness=harness,
        budget=next((b for b in (spec.budget, profile.budget, config.budget.per_session) if b is not None), None),
        priority=profile.priority if spec.priority is None else spec.priority,
        sandbox=sandbox,
        problem=problem,
    )
