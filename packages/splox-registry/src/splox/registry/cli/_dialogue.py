"""Show the installer's progress and questions at the terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from splox.cli import print_status, print_text, warn
from splox.guard import has_terminal
from splox.guard.cli import confirm_abilities
from splox.machine import current

from .._base.progress import STATUS
from .._install.consent import needs_consent
from .._install.proposal import Proposal


class Dialogue(logging.Handler):
    """Shows progress, asks for consent, and gives each warning once."""

    def __init__(self, yes: bool) -> None:
        super().__init__()
        self._yes = yes
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            if sys.stderr.isatty():  # another thread's status may be there
                print_status("")
            print_text(record.getMessage(), err=True)
        elif record.levelno == STATUS and sys.stderr.isatty():
            print_status(record.getMessage())

    def consent(self, proposal: Proposal) -> bool:
        print_text(proposal.summary, err=True)
        self.warn(proposal.warnings)
        is_waived = not needs_consent(proposal, current()) and not has_terminal()  # a person who is there is asked
        confirm_abilities(proposal.name, proposal.abilities, yes=self._yes or is_waived)
        return True

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                warn(warning)


@contextmanager
def dialogue(yes: bool) -> Iterator[Dialogue]:
    logger, handler = logging.getLogger("splox.registry"), Dialogue(yes)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(STATUS)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
