"""Write state as JSON, so that it comes back as it was. Plain JSON would make text of keys, and lists of tuples."""

from collections import Counter, OrderedDict
from enum import Enum
from typing import Any

from a2e.caps.env.protocol import EnvAction, EnvState

_TAG = "$a2e"
_SCALARS = {str, int, float, bool, type(None)}
_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, Counter, OrderedDict, EnvAction, EnvState)
}


def pack(value: Any, seen: dict[int, int]) -> Any:
    """Return `value` as JSON, or raise TypeError. What JSON lacks becomes `{"$a2e": [kind, content]}`.

    `seen` numbers the containers, so that one which is held in two places is still one after `unpack`.
    """
    kind = type(value)
    if kind in _SCALARS or (isinstance(value, float) and not isinstance(value, Enum)):  # NumPy's float64 too
        return value
    if _KINDS.get(kind.__name__) is not kind:
        raise TypeError(f"it holds a value of type {kind.__name__}")
    if id(value) in seen:
        return {_TAG: ["same", seen[id(value)]]}
    packed: Any
    if kind is dict and _TAG not in value and all(type(key) is str for key in value):
        packed = {key: item if type(item) in _SCALARS else pack(item, seen) for key, item in value.items()}
    elif isinstance(value, dict):
        packed = {_TAG: [kind.__name__, [[pack(key, seen), pack(item, seen)] for key, item in value.items()]]}
    else:
        items = [item if type(item) in _SCALARS else pack(item, seen) for item in value]
        packed = items if kind is list else {_TAG: [kind.__name__, items]}
    seen[id(value)] = len(seen)
    return packed


def unpack(packed: Any, seen: list[Any]) -> Any:
    """Undo `pack`. `seen` gathers the containers in the order in which that numbered them."""
    if isinstance(packed, list):
        value: Any = [unpack(item, seen) for item in packed]
    elif not isinstance(packed, dict):
        return packed
    elif _TAG not in packed:
        value = {key: unpack(item, seen) for key, item in packed.items()}
    else:
        name, content = packed[_TAG]
        if name == "same":
            return seen[content]
        if issubclass(kind := _KINDS[name], dict):
            value = kind({unpack(key, seen): unpack(item, seen) for key, item in content})
        else:
            value = kind(unpack(item, seen) for item in content)
    seen.append(value)
    return value
