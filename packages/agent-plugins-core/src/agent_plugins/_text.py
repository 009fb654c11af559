"""Helpers for the text of messages."""

import re
from collections.abc import Iterable, Sequence

# Control characters, line separators, bidirectional overrides, and surrogates (which no encoding can write).
UNSAFE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str, *, multiline: bool = False) -> str:
    """Escape the characters that could control a terminal. `multiline` keeps line breaks and tabs."""
    if text.isprintable():
        return text
    pattern = rf"(?!\r\n|[\n\t]){UNSAFE}" if multiline else UNSAFE
    return re.sub(pattern, lambda match: match[0].encode("unicode_escape").decode("ascii"), text)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is most likely a typo of, in any letter case, or None if none is close."""
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word[:200].casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return `Did you mean 'x'?`, or "" if no choice is close."""
    match = nearest(word, choices)
    return "" if match is None else f"Did you mean {match!r}?"


def first_few(items: Sequence[str], limit: int = 20) -> str:
    """Join the first `limit` items with commas, and say how many more there are."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def canonical(name: str) -> str:
    """Normalise the name of a distribution, as pip does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def ordered(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name.casefold(), name))


def unavailable(kind: str, name: str, available: Iterable[str]) -> str:
    """Build the message for a failed look-up by name."""
    names = ordered(available)
    listing = printable(", ".join(names)) or "none"
    return f"{kind} {name!r} is unavailable. Available: {listing}. {did_you_mean(name, names)}".rstrip()
