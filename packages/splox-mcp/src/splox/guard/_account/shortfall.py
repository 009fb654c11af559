"""Where this machine's sandbox does less than the account of a plugin would otherwise promise."""

from splox.machine import SploxError, current

from .._permissions.model import Permissions
from ..sandbox import Gap, support
from ..sandbox._gaps import describe_leaks

# The other gaps only keep a plugin from something.
_GIVING_MORE = (Gap.LOOKUPS, Gap.SERVICES, Gap.SYSTEM_CALLS, Gap.HIDING, Gap.MEMORY_BURST, Gap.EXISTENCE)


def shortfall(permissions: Permissions, *, unconfined: bool) -> tuple[str, str, tuple[str, ...]] | None:
    """Return the title, note and items of a section that says so, or None."""
    if current().is_relayed:  # no sandbox can be tried from inside the agent's shell
        return None
    try:
        found = support()
    except (SploxError, OSError) as error:
        return "be refused on this machine", f"The sandbox cannot be tested: {error}", ()
    if not found.holds:
        cause = describe_leaks(found.leaks) if found.leaks else "There is no sandbox."
        outcome = "have all of your rights" if unconfined else "be refused"
        return f"{outcome} on this machine", f"{cause} See `splox doctor`.", ()
    giving = (*_GIVING_MORE, *([Gap.CODE_FILES] if permissions.write else []))
    if not set(giving) & set(found.gaps):
        return None
    gaps = tuple(str(gap) for gap in found.gaps if gap in (*giving, Gap.PROCESS_BURST))
    return "do more on this machine", "The sandbox here has these gaps:", gaps
