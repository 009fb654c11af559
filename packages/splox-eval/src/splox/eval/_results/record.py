"""The base of everything that an evaluation stores as JSON, and reading such a file back."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from agent_plugins.documents import DocumentError, parse_json, read_text

MAX_STORED_BYTES = 2**30

_Stored = TypeVar("_Stored", bound=BaseModel)
Interval = Annotated[
    tuple[float, float], Field(description="The 95% interval, as [low, high]; wider if comparisons share it.")
]
_Value = TypeVar("_Value")
Omitted = Annotated[_Value | None, Field(exclude_if=lambda value: value is None)]
"""Left out, rather than null, where it does not apply."""


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def read_stored(form: type[_Stored], path: Path, what: str, *, key: str = "version") -> _Stored:
    """A JSON file of ours. The newest version that can be read is the default of the form's `version`, or else 1."""
    newest = form.model_fields["version"].default if "version" in form.model_fields else 1
    document = parse_json(read_text(path, limit=MAX_STORED_BYTES), path)
    version = document.data.get(key) if isinstance(document.data, dict) else None
    if isinstance(version, int) and version > newest:
        raise DocumentError(
            path, None, f"{what} has version {version}, and this splox-eval reads {newest}", "Upgrade it."
        )
    if version not in range(1, newest + 1):
        raise DocumentError(path, None, f"this is not {what}: it has no {key!r} of 1")
    try:
        return form.model_validate(document.data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise document.error(error["loc"], f"{what} is damaged: {place}: {error['msg']}") from None
