"""Checking settings against a pydantic model, with messages that a person can act on."""

import builtins
import re
import sys
from types import NoneType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUndefinedAnnotation, ValidationError

from ..broker.errors import BadInput, suggest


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
    fields = {field.alias or name: field for name, field in complete(model).model_fields.items()}
    for key, value in values.items():
        if key not in fields:
            if model.model_config.get("extra") != "allow":
                near = suggest(key, fields).replace("mean ", f"mean {prefix}", 1)
                raise BadInput(f"{prefix}{key} is not a setting. {near}")
        else:
            _check_sections(fields[key].annotation, value, f"{prefix}{key}")


def complete[Model: type[BaseModel]](model: Model) -> Model:
    """Resolves the annotations that name a class which is defined further down the file."""
    try:
        model.model_rebuild(_types_namespace={})
    except PydanticUndefinedAnnotation as error:
        names = [*vars(builtins), *getattr(sys.modules.get(model.__module__), "__dict__", ())]
        near = suggest(str(error.name), names)
        raise BadInput(
            f"an annotation in {model.__qualname__} names {error.name}, which is not defined. "
            + (near if near.startswith("Did") else "Define it or import it in that file")
        ) from None
    return model


def _check_sections(annotation: Any, value: Any, key: str) -> None:
    """Finds the tables that belong to a model: alone, optional, or in a list or a dict."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        _check_sections(annotation.__value__, value, key)
    elif origin is Annotated or (origin is Union and len(set(arguments) - {NoneType}) == 1):
        _check_sections(next(a for a in arguments if a is not NoneType), value, key)
    elif origin is list and isinstance(value, list):
        for place, item in enumerate(value):
            _check_sections(arguments[0], item, f"{key}.{place}")
    elif origin is dict and isinstance(value, dict):
        for name, item in value.items():
            _check_sections(arguments[1], item, f"{key}.{name}")
    elif isinstance(value, dict) and BaseModel in getattr(annotation, "__mro__", ()):
        check_keys(annotation, value, f"{key}.")
