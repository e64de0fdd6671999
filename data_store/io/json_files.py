"""JSON objects that carry a format version, are written atomically and are validated when read."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from data_store.errors import CorruptFileError, check_format_version
from data_store.io.atomic import write_text

Record = TypeVar("Record")

_DEFAULT_REMEDY = "restore it from a copy, or train a new run"


def write_json(path: Path, version: int, content: Mapping[str, Any], indent: int | None = 1) -> None:
    text = json.dumps({"format_version": version, **content}, ensure_ascii=False, indent=indent)
    write_text(path, text + "\n")


def read_json(path: Path, supported_version: int, remedy: str = _DEFAULT_REMEDY) -> dict[str, Any]:
    """Return the JSON object in `path` without its `format_version`, which is all that is validated."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise CorruptFileError(f"{path}: is missing; {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise build_corruption_error(path, error, remedy) from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise CorruptFileError(f"{path}: is damaged (it has no format version); {remedy}")
    check_format_version(path, content.pop("format_version"), supported_version)
    return content


def read_record(
    path: Path,
    record_type: type[Record],
    supported_version: int,
    *,
    check: Callable[[Record], None] | None = None,
    remedy: str = _DEFAULT_REMEDY,
) -> Record:
    """Read a file that `write_json` wrote, and validate it in pydantic's strict mode. Extra keys are ignored.

    Args:
        path: The file.
        record_type: A dataclass, `TypedDict` or pydantic model.
        supported_version: The highest format version to accept.
        check: Raises `ValueError` if the record's fields are inconsistent.
        remedy: What the error message tells the user to do.

    Raises:
        CorruptFileError: If the JSON is invalid, a key is missing or a value is invalid.
    """
    # Strict mode accepts an array for a tuple and an object for a dataclass only in JSON input.
    text = json.dumps(read_json(path, supported_version, remedy))
    try:
        record = _get_type_adapter(record_type).validate_json(text, strict=True)  # type: ignore[arg-type]
        if check is not None:
            check(record)
    except ValueError as error:
        raise build_corruption_error(path, error, remedy) from error
    return record


@cache
def _get_type_adapter(record_type: type) -> TypeAdapter:
    return TypeAdapter(record_type)


def build_corruption_error(location: Path | str, error: Exception, remedy: str) -> CorruptFileError:
    """Return a one-line error for a record at `location` that failed to parse or validate."""
    cause = str(error)
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        cause = f"{key}: {first_error['msg']}" if key else first_error["msg"]
    return CorruptFileError(f"{location}: is damaged ({cause}); {remedy}")
