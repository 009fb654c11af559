"""Turn Splox's errors into AgentNode's."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_plugins import AgentPluginError
from splox import guard
from splox.machine import InputError, SploxError

from .exceptions import AgentNodeError, AuthError, NotFoundError, RateLimitError, ValidationError

_ERRORS = {
    400: (ValidationError, "VALIDATION_ERROR"),
    401: (AuthError, "UNAUTHORIZED"),
    403: (AuthError, "FORBIDDEN"),
    404: (NotFoundError, "PACKAGE_NOT_FOUND"),
    429: (RateLimitError, "RATE_LIMITED"),
}


@contextmanager
def as_agentnode_errors() -> Iterator[None]:
    try:
        yield
    except guard.Refused as error:
        raise AgentNodeError(f"{error.source.upper()}_REFUSED", str(error)) from error
    except (SploxError, AgentPluginError) as error:
        status = getattr(error, "status", 400 if isinstance(error, InputError | AgentPluginError) else 0)
        kind, code = _ERRORS.get(status, (AgentNodeError, "FAILED"))
        raise kind(code, str(error)) from error
