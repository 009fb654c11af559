"""`get_risk_profile`: the gate's score, in AgentNode's shape."""

from splox import guard
from splox.machine import current

from ._installed import NotInstalled, find
from .models import RiskProfile


def get_risk_profile(slug: str) -> RiskProfile | None:
    """Return the risk of using a package, judged from its grants, or None if it is not installed."""
    machine = current().replace()
    try:
        pack = find(slug, machine).pack
    except NotInstalled:
        return None
    if (risk := guard.risk_profile(slug, machine, credentials=(pack and pack.auth_type) or "")) is None:
        return None
    return RiskProfile(risk.risk_level, risk.risk_score, list(risk.signals), list(risk.risk_flags))
