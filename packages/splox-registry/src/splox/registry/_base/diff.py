"""Compare two lists of files, and word the result."""

from collections.abc import Mapping

from agent_plugins.documents import first_few


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """Map each file whose digest differs to "changed", "added" or "removed"."""
    return {
        file: "added" if file not in before else "changed" if file in after else "removed"
        for file in sorted({*before, *after})
        if before.get(file) != after.get(file)
    }


def summarize(changes: Mapping[str, str]) -> str:
    return first_few([f"{file} was {verb}" for file, verb in changes.items()], 5)
