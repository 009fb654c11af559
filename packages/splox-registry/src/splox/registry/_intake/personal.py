"""An author's own notes and settings for a client, which often hold tokens."""

from contextlib import suppress
from pathlib import Path

from agent_plugins.convert import PERSONAL_FILE
from agent_plugins.documents import DocumentError, read_json

from .._signing.signature import SIGNATURE


def personal_files(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*.local.*")) if path.is_file())
    return [*filter(PERSONAL_FILE.fullmatch, names)]


def unsigned_personal_files(folder: Path) -> list[str]:
    """A signature by an earlier Splox may cover some, and would break without them."""
    if names := personal_files(folder):
        with suppress(DocumentError):  # it is not signed, or its check says what is wrong
            match read_json(folder / SIGNATURE).data:
                case {"files": dict(signed)}:
                    return [name for name in names if name not in signed]
    return names
