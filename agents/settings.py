"""Checking settings against a pydantic model, with messages that a person can act on."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ..broker.mistakes import BadInput, suggest


class Section(BaseModel):
    """A group of settings that cannot be changed once it is checked."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def as_table(settings: BaseModel) -> dict[str, Any]:
    return settings.model_dump(mode="json", by_alias=True, exclude_none=True)


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, table by table."""
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = merge(base[key], over[key])
    return merged


def parse[Model: BaseModel](model: type[Model], values: dict[str, Any], prefix: str = "") -> Model:
    """Refuses unknown keys, which pydantic would ignore, as well as wrong values."""
    check_keys(model, values, prefix)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = (prefix + ".".join(map(str, first["loc"]))).rstrip(".")
        if first["type"] == "missing":
            raise BadInput(f"{key} is missing") from None
        reason = first["msg"].removeprefix("Value error, ")
        if reason.startswith(f"{key}."):  # From a validator that calls this function.
            raise BadInput(reason) from None
        if first["type"] == "literal_error":
            choices = re.findall(r"'(.*?)'", first.get("ctx", {})["expected"])
            near = suggest(str(first["input"]), choices)
            reason += f". {near}" if near.startswith("Did") else ""
        given = "" if isinstance(first["input"], dict) else f" = {first['input']!r}"
        raise BadInput(f"{key or 'settings'}{given}: {reason[0].lower()}{reason[1:]}") from None


def check_keys(model: type[BaseModel], values: dict[str, Any], prefix: str = "") -> None:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for key, value in values.items():
        if key not in fields:
            if model.model_config.get("extra") != "allow":
                near = suggest(key, fields).replace("mean ", f"mean {prefix}", 1)
                raise BadInput(f"{prefix}{key} is not a setting. {near}")
        elif isinstance(value, dict):
            section = fields[key].annotation
            if isinstance(section, type) and issubclass(section, BaseModel):
                check_keys(section, value, f"{prefix}{key}.")
