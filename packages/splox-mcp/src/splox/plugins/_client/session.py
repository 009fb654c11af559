"""Send a request to a warm server, on the servers' loop, and turn each way of failing into a clear error."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import InputRequiredRoundsExceededError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp.types import URL_ELICITATION_REQUIRED
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from splox.guard._policy.admit import Reply
from splox.machine import InputError

from .._address.apps import located, may_be_app
from .._address.errors import NotConnectedError, ServerError, ServerTimeoutError
from .._address.resolve import Endpoint
from .._transports.diagnostics import reason
from .._transports.http import login_failure
from .caller import Line
from .methods import METHODS
from .pool import pool
from .request import Request


@dataclass(frozen=True)
class Session:
    endpoint: Endpoint
    start_timeout: float
    call_timeout: float

    @property
    def is_open(self) -> bool:
        return pool().is_warm(self.endpoint)

    async def open(self) -> None:
        server = await pool().lease(self.endpoint, self.start_timeout)
        await server.release()

    async def request(
        self, method: str, params: Mapping[str, Any], reply: Reply | None = None, line: Line | None = None
    ) -> dict[str, Any]:
        """Raises `Undecided`, before anything is sent, if the request needs an approval that `reply` does not give."""
        request = METHODS[method](self.endpoint, line, self.call_timeout, params, reply)
        return await request.around(self._send(request))

    async def stop_if_spare(self) -> None:
        await pool().stop_if_spare(self.endpoint)

    async def _send(self, request: Request, *, resend: bool = True) -> dict[str, Any]:
        address, what = self.endpoint.address, request.description
        only_lists = not self.call_timeout  # as a survey does, which keeps its own record of failed starts
        server = await pool().lease(self.endpoint, self.start_timeout, patient=only_lists)
        try:
            return await request.send(server)
        except SessionNotFoundError as error:
            server.retire()
            if not resend:
                raise ServerError(f"{address} keeps losing its session.") from error
        except RequestTimeoutError as error:
            server.retire()  # it may be stuck for good, so the next request gets a new one
            raise ServerTimeoutError(f"{address} timed out during {what}.{server.diagnostics}") from error
        except ConnectionClosedError as error:
            await server.broke_off()
            cause = f" {reason(error)}." if error.__cause__ else ""
            raise ServerError(f"{address} broke off during {what}.{cause}{server.diagnostics}") from error
        except InputRequiredRoundsExceededError as error:
            raise ServerError(f"{address} kept asking for more input during {what}.") from error
        except MCPError as error:
            diagnostics = server.diagnostics
            if diagnostics.authorize_url:
                server.retire()  # the next account will not know this session
                raise NotConnectedError(address, diagnostics.authorize_url) from error
            refusal = (
                f"{address} refused {what}: {error.message}{_pages(error)}{diagnostics.status}{diagnostics.advice}"
            )
            raise ServerError(f"{refusal}\n{diagnostics.denials.report()}".rstrip()) from error
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise ServerError(f"{address} gave an invalid answer to {what}: {place}: {fault['msg']}") from error
        except (PydanticSerializationError, UnicodeEncodeError) as error:
            raise InputError(f"The arguments of {what} cannot be sent as JSON: {reason(error)}.") from error
        except Exception as error:
            if failure := login_failure(self.endpoint, error):
                raise failure from error
            raise
        finally:
            await server.release()
        # A server that lost the session did not act on the request, so this is the one case that is safe to send again.
        return await self._send(request, resend=False)


def _pages(error: MCPError) -> str:
    """The pages that a server of the older protocol wants the person to open before it goes on."""
    match error.code == URL_ELICITATION_REQUIRED and error.error.data:
        case {"elicitations": list(pages)}:
            return "".join(f" Open {page['url']} first." for page in pages if isinstance(page, dict) and "url" in page)
    return ""


@dataclass(frozen=True)
class LocatingSession(Session):
    """A session for an address that may be an app's. The first request asks the platform."""

    _found: list[Session] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return bool(self._found) and self._found[0].is_open

    async def open(self) -> None:
        await (await self._located()).open()

    async def request(
        self, method: str, params: Mapping[str, Any], reply: Reply | None = None, line: Line | None = None
    ) -> dict[str, Any]:
        return await (await self._located()).request(method, params, reply, line)

    async def stop_if_spare(self) -> None:
        await (await self._located()).stop_if_spare()

    async def _located(self) -> Session:
        if not self._found:
            self._found.append(Session(await located(self.endpoint), self.start_timeout, self.call_timeout))
        return self._found[0]


def session(endpoint: Endpoint, start_timeout: float, call_timeout: float) -> Session:
    return (LocatingSession if may_be_app(endpoint) else Session)(endpoint, start_timeout, call_timeout)
