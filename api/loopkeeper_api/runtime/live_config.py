"""The config as it is now: from a watched ConfigMap or a watched file. A bad one leaves the last good one."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from loopkeeper_api.config import Config, ConfigError, parse_config
from loopkeeper_api.meta import Resource
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube
from loopkeeper_api.runtime.settings import required, setting
from loopkeeper_api.runtime.store import Change, Store

log = structlog.get_logger()

CONFIG_KEY = "config.yaml"
_FILE_POLL = 0.25


class _ConfigMap(Resource):
    data: dict[str, str] = {}


class LiveConfig:
    """Follows LOOPKEEPER_CONFIG_FILE if that is set, and otherwise the ConfigMap LOOPKEEPER_CONFIG_MAP."""

    def __init__(self, kube: Kube | None) -> None:
        self.current = Config()
        self.loaded = asyncio.Event()  # wait for it: acting on the defaults could undo what the admin set
        self.listeners: list[Callable[[], None]] = []
        self.refused: ConfigError | None = None  # why the newest document is not the current one
        self.refusal_listeners: list[Callable[[], None]] = []
        self._kube = kube

    async def follow(self) -> None:
        if self._kube is None or setting("CONFIG_FILE"):
            await self._follow_file(Path(required("CONFIG_FILE")))
        else:
            await self._follow_config_map(self._kube, required("CONFIG_MAP"))

    async def _follow_config_map(self, kube: Kube, name: str) -> None:
        def changed(change: Change, config_map: _ConfigMap, _: object) -> None:
            if change is Change.PUT and CONFIG_KEY in config_map.data:
                self.accept(config_map.data[CONFIG_KEY])
            else:
                log.error("config.refused", error=f"there is no {CONFIG_KEY} in a ConfigMap {name}")

        store = Store(kube, CONFIG_MAPS, _ConfigMap, fieldSelector=f"metadata.name={name}")
        store.listeners.append(changed)
        await store.follow()

    async def _follow_file(self, path: Path) -> None:
        """An editor may save in pieces, so a change counts once two reads in a row agree."""
        accepted: bytes | str | None = None
        previous = _read(path)
        while True:
            content = _read(path)
            if content == previous != accepted:
                accepted = content
                if isinstance(content, bytes):
                    self.accept(content)
                else:
                    log.error("config.refused", error=content)
            previous = content
            await asyncio.sleep(_FILE_POLL if content == accepted else _FILE_POLL / 5)

    def accept(self, document: str | bytes) -> None:
        try:
            self.current, self.refused = parse_config(document), None
        except ConfigError as error:
            self.refused = error
            for listener in self.refusal_listeners:
                listener()
            log.error("config.refused", error=str(error))
            return
        self.loaded.set()
        for listener in self.listeners:
            listener()
        log.info("config.loaded")


def _read(path: Path) -> bytes | str:
    """The content, or why it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        return f"cannot read {path}: {error.strerror}"
