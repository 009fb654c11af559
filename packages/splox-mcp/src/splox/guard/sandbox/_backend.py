"""What the sandbox of one operating system must offer. `tests/splox_mcp/sandbox/conformance` says how it behaves."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ._spec import Confinement, Support

if TYPE_CHECKING:
    from ._launch import Launch


class Backend(Hashable, Protocol):
    """A module with these functions is one."""

    def probe(self) -> Iterator[Support]:
        """Offer each mechanism with its gaps, the best first. Nothing is used before it has passed the self-test.

        `fix` says what to do if it fails. For one that cannot work here, offer no mechanism, and say why in `problems`.
        """

    def launch(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, confinement: Confinement, found: Support
    ) -> AbstractContextManager["Launch"]:
        """Prepare one run with a mechanism that `probe` has offered."""

    def helper(self) -> str | None:
        """The path of the program or library that it builds on, if that is installed. It is asked often."""

    def conditions(self) -> list[object]:
        """The system's settings that could change the result of the self-test."""
