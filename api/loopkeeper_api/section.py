"""The base of every part of the config, and the kinds of value that several parts have."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from loopkeeper_api.meta import Model
from loopkeeper_api.session import MODEL_PATTERN

HarnessName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
ModelName = Annotated[str, StringConstraints(pattern=MODEL_PATTERN)]
Permissions = Literal["ask", "edits", "all"]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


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
