"""The config that the namespace's loopkeeper runs with."""

from loopkeeper_api.config import MAX_CONFIG_BYTES, Config, ConfigError, parse_config
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LocalDir
from loopkeeper_cli.plugin import nodes
from loopkeeper_cli.plugin.kubectl import Kubectl

_CONFIG_MAP = "loopkeeper-config"


class Release:
    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.nodes = nodes.everything(kubectl)
        self.local: LocalDir | None = next(filter(None, (node.local for node in self.nodes)), None)

    def config(self) -> Config:
        try:
            return parse_config(self._document())
        except ConfigError as error:
            raise Failure(f"the config is not valid: {error}; correct it in {self.config_place}") from None

    @property
    def config_place(self) -> str:
        """Where an admin changes it."""
        return str(self.local.config.readlink()) if self.local else "the chart's values, under config"

    def _document(self) -> bytes | str:
        if self.local:
            with self.local.config.open("rb") as file:
                return file.read(MAX_CONFIG_BYTES + 1)
        if not (found := self.kubectl.get("configmaps", _CONFIG_MAP)):
            raise Failure(f"loopkeeper does not run in namespace {self.kubectl.namespace}; name its namespace with -n")
        return str(found.get("data", {}).get("config.yaml", ""))
