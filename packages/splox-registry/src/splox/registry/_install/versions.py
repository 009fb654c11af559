"""Tell whether a plugin goes back to an older version."""

import re
from contextlib import suppress

from packaging.version import InvalidVersion, Version


def going_back(name: str, version: str, installed: str) -> str:
    return f"{name} {version} is older than {installed}, which was accepted on this machine."


def is_older(version: str, other: str) -> bool:
    """Compare two versions, by their leading numbers if PEP 440 cannot read them. False if there are none."""
    with suppress(InvalidVersion):
        return Version(version) < Version(other)
    first, second = (re.match(r"v?\d+(\.\d+)*", each) for each in (version, other))
    return bool(first and second and Version(first[0]) < Version(second[0]))
