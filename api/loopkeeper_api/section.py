"""The base of every part of the config."""

from pydantic import ConfigDict, model_validator

from loopkeeper_api.meta import Model


class Section(Model):
    model_config = ConfigDict(extra="forbid", validate_default=True, populate_by_name=False, validate_by_name=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: object) -> object:
        """`idle:` with everything under it commented out is null in YAML."""
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}
