"""Read the text or image that a grader's `target` or `focus` names."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, model_serializer, model_validator

from agent_plugins.documents import did_you_mean
from splox.machine import InputError, require_extra

from .._results.transcript import Run, compact
from . import office
from .forms import FieldError, Form, inside
from .judge import Image

MAX_FILE_BYTES = 16 * 2**20
MAX_GLOB_CHOICES = 1000
JUDGED_MESSAGES = 12  # from each end of a trace

_SOURCES = ("last_message", "trace", "files", "mock_calls")
_IMAGES = {rb"\x89PNG": "png", rb"\xff\xd8\xff": "jpeg", rb"GIF8[79]a": "gif", rb"(?s)RIFF....WEBP": "webp"}


class Unavailable(Exception):
    """The agent did not leave what the grader needs, which fails the grader."""


class Unseen(Unavailable):
    """The file is there, but of a kind or a size that cannot be shown."""


class Shown(NamedTuple):
    text: str
    image: Image | None = None
    is_partial: bool = False


def in_workspace(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r} leads out of the workspace. Write a relative path without '..'")
    return path


class Evidence(Form):
    source: Literal["last_message", "trace", "files", "mock_calls", "file"] = "last_message"
    path: Annotated[str, AfterValidator(in_workspace)] = ""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        if value not in _SOURCES:
            choices = f"Use {', '.join(_SOURCES)} or {{source: file, path: ...}}"
            raise ValueError(
                f"{value!r} is nothing that a grader can look at. {did_you_mean(str(value), _SOURCES) or choices}"
            )
        return {"source": value}

    @model_validator(mode="after")
    def _path_goes_with_file(self) -> Self:
        if (self.source == "file") != bool(self.path):
            raise FieldError("path", "write both, as in {source: file, path: report.md}")
        return self

    @model_serializer
    def _as_written(self) -> str | dict[str, str]:
        return {"source": "file", "path": self.path} if self.path else self.source

    def __str__(self) -> str:
        return self.path or self.source

    def text(self, run: Run) -> str:
        match self.source:
            case "last_message":
                return run.output
            case "trace":
                return "\n".join(map(compact, run.trace))
            case "files":
                return "\n".join(run.files)
            case "mock_calls":
                return "\n".join(map(compact, run.mock_calls))
            case "file":
                data = self._bytes(run)
                if self._is_document(data):
                    return self._document(data, whole=True)
                return data.decode("utf-8-sig", errors="replace")

    def for_judge(self, run: Run) -> Shown:
        if self.source == "trace":
            return Shown(abridged(list(map(compact, run.trace))))
        if self.source != "file":
            return Shown(self.text(run))
        data = self._bytes(run)
        for signature, kind in _IMAGES.items():
            if re.match(signature, data):
                return Shown(f"(the attached image, {self.path})", Image(data, f"image/{kind}"))
        if self._is_document(data):
            return Shown(f"(only its text: no layout, formats or pictures)\n{self._document(data)}", is_partial=True)
        if b"\0" in data:
            raise Unseen(f"{self.path} is not text, a PDF or Office file, or a PNG, JPEG, GIF or WebP image")
        return Shown(data.decode("utf-8-sig", errors="replace"))

    def _is_document(self, data: bytes) -> bool:
        return data.startswith(b"%PDF") or self.path.lower().endswith((".pdf", *office.SUFFIXES))

    def _document(self, data: bytes, *, whole: bool = False) -> str:
        if self.path.lower().endswith(office.SUFFIXES):
            try:
                return office.office_text(data, whole=whole)
            except office.TooLarge:
                raise Unseen(f"{self.path} unpacks to more than the limit of {office.MAX_XML_BYTES:,} bytes") from None
            except office.Damaged as error:
                raise Unavailable(f"{self.path} cannot be read as an Office file: {error}") from None
        require_extra("Grading a PDF", "splox-agents[media]", "pypdf")
        from splox.agents.hosting import pdf_text

        try:
            return pdf_text(self.path, data, whole=whole)
        except InputError as error:
            raise Unavailable(str(error)) from None

    def _bytes(self, run: Run) -> bytes:
        try:
            path = inside(run.workspace, self.path)
            if not path.is_file():
                raise ValueError
            if path.stat().st_size > MAX_FILE_BYTES:
                raise Unseen(f"{self.path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
            return path.read_bytes()
        except (ValueError, OSError):
            raise Unavailable(f"the workspace has no readable file {self.path}") from None


def abridged(messages: list[str]) -> str:
    if (left_out := len(messages) - 2 * JUDGED_MESSAGES) > 0:
        messages = [*messages[:JUDGED_MESSAGES], f"[{left_out} messages left out]", *messages[-JUDGED_MESSAGES:]]
    return "\n".join(messages)


def files_in(workspace: Path) -> set[str]:
    """Relative paths, without git's own files."""
    found = set()
    for folder, folders, names in os.walk(workspace):
        folders[:] = [name for name in folders if name != ".git"]
        found |= {f"{folder}/{name}".removeprefix(f"{workspace}/") for name in names}
    return found


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """A path glob: `*` and `?` stay within a name, `**/` crosses folders, `[a-z]` and `{a,b}` give choices."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    try:
        return glob.compile(pattern.removeprefix("./"), flags=flags, limit=MAX_GLOB_CHOICES).match
    except Exception:  # the library keeps the class of its error private
        raise ValueError(f"its braces give more than {MAX_GLOB_CHOICES:,} choices. Use * instead") from None
