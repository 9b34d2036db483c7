"""How OpenCode's models are named, and what each needs. The node agent and `doctor` both ask."""

from loopkeeper_api.config import Harness

_KEYS = {"anthropic": ("ANTHROPIC_API_KEY",), "openai": ("OPENAI_API_KEY",), "local": ("OPENAI_BASE_URL",)}
_OWN_CONFIG = {"OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT"}


def full_model_name(model: str) -> str:
    """PROVIDER/NAME. The provider `local` is any server with OpenAI's chat completions API, at OPENAI_BASE_URL."""
    if "/" in model:
        return model
    provider = "anthropic" if model.startswith("claude-") else "openai" if model.startswith("gpt-") else "local"
    return f"{provider}/{model}"


def keys_for(harness: Harness, model: str | None) -> tuple[str, ...]:
    """The variables of which it needs one. None if it has a provider that only OpenCode knows."""
    if _OWN_CONFIG & harness.env.keys():
        return ()
    if not model:
        return *_KEYS["anthropic"], *_KEYS["openai"]
    return _KEYS.get(full_model_name(model).partition("/")[0], ())
