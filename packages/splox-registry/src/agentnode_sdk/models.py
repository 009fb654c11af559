"""What the client, `run_tool` and the runtime return."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    input_schema: dict[str, Any]


@dataclass(frozen=True)
class SearchHit:
    slug: str
    name: str
    package_type: str
    summary: str
    publisher_slug: str
    trust_level: str
    latest_version: str
    runtime: str
    capability_ids: list[str]
    download_count: int
    evidence: dict[str, Any] | None = None
    """The measured `delta`, its interval from `low` to `high`, and `measured_by`."""


@dataclass(frozen=True, kw_only=True)
class PackageDetail(SearchHit):
    description: str
    is_deprecated: bool
    """Whether every version was yanked, or its key revoked."""


@dataclass(frozen=True)
class SearchResult:
    query: str
    total: int
    hits: list[SearchHit]


@dataclass(frozen=True)
class ScoreBreakdown:
    """Each from 0 to 1."""

    capability: float
    framework: float
    runtime: float
    trust: float
    permissions: float


@dataclass(frozen=True)
class ResolvedPackage:
    slug: str
    name: str
    package_type: str
    summary: str
    version: str
    publisher_slug: str
    trust_level: str
    score: float
    """The mean of `breakdown`. The order of results is the registry's, which also counts evidence."""
    breakdown: ScoreBreakdown
    matched_capabilities: list[str]


@dataclass(frozen=True)
class ResolveResult:
    total: int
    results: list[ResolvedPackage]


@dataclass(frozen=True)
class ArtifactInfo:
    url: str
    hash_sha256: str


@dataclass(frozen=True)
class CapabilityInfo:
    name: str
    """The name of the tool that has the capability."""
    capability_id: str


@dataclass(frozen=True)
class PermissionsInfo:
    network_level: str
    filesystem_level: str
    code_execution_level: str
    data_access_level: str
    user_approval_level: str


@dataclass(frozen=True)
class InstallMetadata:
    slug: str
    version: str
    package_type: str
    runtime: str
    entrypoint: str | None
    artifact: ArtifactInfo | None
    """None for a starter."""
    capabilities: list[CapabilityInfo]
    permissions: PermissionsInfo


@dataclass(frozen=True)
class CanInstallResult:
    allowed: bool
    slug: str
    version: str
    trust_level: str
    reason: str
    permissions: PermissionsInfo | None = None


@dataclass(frozen=True)
class InstallResult:
    slug: str
    version: str
    installed: bool
    already_installed: bool
    message: str
    hash_verified: bool = False
    entrypoint: str | None = None
    lockfile_updated: bool = False
    previous_version: str | None = None
    trust_level: str | None = None
    verification_tier: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class GuardDecision:
    """What a `confirmation_callback` is asked about."""

    action: str
    reason: str
    source: str
    action_types: list[str]
    risk_level: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class RunToolResult:
    success: bool
    result: Any = None
    error: str | None = None
    mode_used: str = "subprocess"
    """Or "direct" or "remote". If nothing ran: "policy_prompt", "policy_denied", "integrity_denied",
    "sandbox_unavailable" or "not_executable"."""
    duration_ms: float = 0.0
    timed_out: bool = False
    run_id: str | None = None
    policy: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class RiskProfile:
    risk_level: str
    risk_score: int
    signals: list[str] = field(default_factory=list)
    risk_flags: list[str] = field(default_factory=list)
    backend_hint: str | None = None


@dataclass(frozen=True)
class DetectAndInstallResult:
    detected: bool
    capability: str | None = None
    confidence: str | None = None
    installed: bool = False
    install_result: InstallResult | None = None
    auto_upgrade_policy: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class SmartRunResult:
    success: bool
    result: Any = None
    error: str | None = None
    upgraded: bool = False
    installed_slug: str | None = None
    installed_version: str | None = None
    detected_capability: str | None = None
    detection_confidence: str | None = None
    auto_upgrade_policy: str | None = None
    duration_ms: float = 0.0
    original_error: str | None = None
