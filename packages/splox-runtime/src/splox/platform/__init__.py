"""The server that machines link to: people, chats, turns, the model gateway and the page."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp

__all__ = ["create_app"]


def create_app() -> "ASGIApp":
    """The platform as `splox platform serve` would run it, for an ASGI server of your own.

    It must run the lifespan, take WebSocket frames of 16 MiB, and limit its wait at shutdown: event streams never end.
    """
    from splox.runtime._extra import require_platform

    require_platform()
    from ._app import build_app
    from ._settings import load_settings

    return build_app(load_settings())
