"""The credentials that the gateway signs with, by the variables that would hold them. The first that is set counts."""

ANTHROPIC_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
OPENAI_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
GITEA_TOKEN = "GITEA_TOKEN"
FORGE_TOKENS = ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_TOKEN", "GITHUB_ENTERPRISE_TOKEN", GITEA_TOKEN)
APP_ID, APP_KEY = "GH_APP_ID", "GH_APP_KEY"

PLACEHOLDER = "placeholder-that-the-gateway-replaces"
