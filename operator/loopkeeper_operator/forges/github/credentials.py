"""The operator's GitHub credentials: a token, or an App's id and private key."""

from dataclasses import dataclass, field

import jwt
from gidgethub.apps import get_jwt

from loopkeeper_api.runtime.settings import secret
from loopkeeper_operator.forge_errors import BadCredentials
from loopkeeper_operator.forges.rest import Token

HOW_TO_SET = "set LOOPKEEPER_GITHUB_TOKEN, or LOOPKEEPER_GITHUB_APP_ID with LOOPKEEPER_GITHUB_APP_KEY"


@dataclass(frozen=True)
class App:
    id: str
    key: str = field(repr=False)

    def bearer(self) -> str:
        try:
            # A key that went through an env file often has its line ends spelled out.
            return get_jwt(app_id=self.id, private_key=self.key.replace("\\n", "\n"))
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            message = "LOOPKEEPER_GITHUB_APP_KEY is not a private key; give it the whole .pem file from the App's page"
            raise BadCredentials(401, message) from None


def read_credentials() -> Token | App | None:
    """An App comes before a token."""
    if (id := secret("GITHUB_APP_ID")) and (key := secret("GITHUB_APP_KEY")):
        return App(id, key)
    return Token(token, "LOOPKEEPER_GITHUB_TOKEN") if (token := secret("GITHUB_TOKEN")) else None
