"""The gate that every tool call passes: seal, then policy, then sandbox, then audit.

`splox.plugins` takes MCP calls through it by itself. These names are for code that has other tools, installs plugins,
or shows and changes what the gate does. Each is imported on first use.
"""

from typing import TYPE_CHECKING

from splox.machine import import_lazily

if TYPE_CHECKING:
    from splox.machine import remove_folder

    from ._access.file_tools import check_path, path_filter, place_of
    from ._access.launch import confine_package
    from ._access.plugin import Standing, standing, standing_of
    from ._account.abilities import Abilities, abilities_of, describe_component, describe_counts, read_abilities
    from ._account.cost import cost_of
    from ._account.eval_digest import measured_digest
    from ._account.evaluations import MeasuredFiles, Worth, result_fault, worth_in
    from ._account.risk import RiskProfile, risk_of, risk_profile
    from ._audit.log import AuditLog, read_audit, recent_entries, record
    from ._base.clock import WorkClock, clocks_stopped
    from ._base.digests import file_digests, keeps_modes
    from ._base.errors import NoSandbox, Reason, Refused, require_person
    from ._base.json_files import tree_state
    from ._base.redact import (
        is_secret_variable,
        mask_known,
        mask_result,
        mask_text,
        remember_secret,
        remember_variables,
    )
    from ._base.strict import is_strict
    from ._edit.allowances import Allowed, allowances
    from ._edit.editor import LockEditor, edit_lock, predecessor
    from ._edit.grants import EDITED
    from ._gate.builtin import authorize, confirm, shell_is_confined
    from ._gate.dry_run import check, foresee
    from ._gate.in_process import admit_direct
    from ._gate.shell import confine_shell
    from ._lock.environments import environment_faults, environment_files
    from ._lock.format import EVERY_COMMAND, TRUST_LEVELS, Environment, LockEntry, Trust, environments_folder
    from ._lock.journal import read_lock
    from ._lock.provenance import BY_HAND, Provenance
    from ._lock.revocations import remember_revoked, revocation
    from ._lock.verify import (
        SealCheck,
        installed_names,
        own_package,
        require_installed,
        usable_packages,
        verify_lock,
        verify_quickly,
    )
    from ._network.hosts import allows, destination, is_public
    from ._paths.places import needs_own_grant
    from ._permissions.actions import ACTIONS, Action, named_actions
    from ._permissions.components import Component, new_components, read_components
    from ._permissions.manifest import host_grant, requested_permissions
    from ._permissions.model import Permissions
    from ._policy.card import Card, Detail
    from ._policy.decide import Verdict
    from ._policy.plugin_rules import require_installable
    from ._policy.prompt import Answer, Asker, Question, asking, has_terminal, nobody, typed_answer
    from ._policy.settings import SETTINGS
    from ._policy.store import Policy, read_policy, set_policy
    from .credentials._store import remember_stored

import_lazily(globals())

__all__ = [
    "ACTIONS",
    "BY_HAND",
    "EDITED",
    "EVERY_COMMAND",
    "SETTINGS",
    "TRUST_LEVELS",
    "Abilities",
    "Action",
    "Allowed",
    "Answer",
    "Asker",
    "AuditLog",
    "Card",
    "Component",
    "Detail",
    "Environment",
    "LockEditor",
    "LockEntry",
    "MeasuredFiles",
    "NoSandbox",
    "Permissions",
    "Policy",
    "Provenance",
    "Question",
    "Reason",
    "Refused",
    "RiskProfile",
    "SealCheck",
    "Standing",
    "Trust",
    "Verdict",
    "WorkClock",
    "Worth",
    "abilities_of",
    "admit_direct",
    "allowances",
    "allows",
    "asking",
    "authorize",
    "check",
    "check_path",
    "clocks_stopped",
    "confine_package",
    "confine_shell",
    "confirm",
    "cost_of",
    "describe_component",
    "describe_counts",
    "destination",
    "edit_lock",
    "environment_faults",
    "environment_files",
    "environments_folder",
    "file_digests",
    "foresee",
    "has_terminal",
    "host_grant",
    "installed_names",
    "is_public",
    "is_secret_variable",
    "is_strict",
    "keeps_modes",
    "mask_known",
    "mask_result",
    "mask_text",
    "measured_digest",
    "named_actions",
    "needs_own_grant",
    "new_components",
    "nobody",
    "own_package",
    "path_filter",
    "place_of",
    "predecessor",
    "read_abilities",
    "read_audit",
    "read_components",
    "read_lock",
    "read_policy",
    "recent_entries",
    "record",
    "remember_revoked",
    "remember_secret",
    "remember_stored",
    "remember_variables",
    "remove_folder",
    "requested_permissions",
    "require_installable",
    "require_installed",
    "require_person",
    "result_fault",
    "revocation",
    "risk_of",
    "risk_profile",
    "set_policy",
    "shell_is_confined",
    "standing",
    "standing_of",
    "tree_state",
    "typed_answer",
    "usable_packages",
    "verify_lock",
    "verify_quickly",
    "worth_in",
]
