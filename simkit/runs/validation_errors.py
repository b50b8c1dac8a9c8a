"""One-line messages for pydantic's validation errors."""

import difflib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError


def get_primary_error(error: ValidationError) -> Any:
    """Select the error to report. An unknown key comes first, since it explains a missing one."""
    return min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")


def format_validation_error(details: Any, key: str, tables: Mapping[str, type[BaseModel]]) -> str:
    """Format the error `details` of the dotted `key`; `tables` maps key prefixes to models."""
    if details["type"] == "extra_forbidden":
        known = [prefix + name for prefix, table in tables.items() for name in table.model_fields]
        in_other_table = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
        suggestions = in_other_table or difflib.get_close_matches(key, known, 1, cutoff=0.75)
        return f"unknown key {key}" + (f": did you mean {suggestions[0]}?" if suggestions else "")
    if details["type"] == "missing":
        return f"{key} is missing"
    if details["type"] == "value_error":
        return f"{key}: {details['ctx']['error']}".removeprefix(": ")
    return f"{key} = {details['input']!r}: {details['msg'].lower()}"
