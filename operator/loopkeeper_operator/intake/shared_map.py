"""A ConfigMap that the operator and the receivers share, each with a watched copy."""

from collections.abc import Mapping

from loopkeeper_api.meta import Resource
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube, KubeError
from loopkeeper_api.runtime.store import Store


class _ConfigMap(Resource):
    data: dict[str, str] = {}


class SharedMap(Store[_ConfigMap]):
    def __init__(self, kube: Kube, name: str) -> None:
        super().__init__(kube, CONFIG_MAPS, _ConfigMap, fieldSelector=f"metadata.name={name}")
        self._map_name = name

    @property
    def data(self) -> dict[str, str]:
        return found.data if (found := self.get(self._map_name)) else {}

    async def reread(self) -> None:
        if body := await self._kube.get(CONFIG_MAPS, self._map_name):
            self.put(body)

    async def write(self, changes: Mapping[str, str | None]) -> None:
        """None removes a key. On a cluster, only the operator may create the ConfigMap if it is missing."""
        if self.get(self._map_name) and all(self.data.get(key) == text for key, text in changes.items()):
            return
        try:
            self.put(await self._kube.patch(CONFIG_MAPS, self._map_name, {"data": dict(changes)}))
        except KubeError as error:
            if error.status != 404:
                raise
            data = {key: text for key, text in changes.items() if text is not None}
            self.put(await self._kube.create(CONFIG_MAPS, {"metadata": {"name": self._map_name}, "data": data}))
