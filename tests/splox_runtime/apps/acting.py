"""What a person and their turns do with apps."""

from urllib.parse import parse_qsl, urlsplit

from splox import plugins
from splox.machine import bind, current


def visit(platform, url):
    """One step of a browser at another site, which gets no credential of the platform's."""
    return platform.client().get(url).headers["location"]


def approved(platform, person, app="notes"):
    """What the page is given when the provider has sent the person back."""
    return page(platform, visit(platform, person.ok("POST", f"/v1/apps/connect/{app}")))


def page(platform, url):
    """The query with which `url` leads to the page's list of apps."""
    place = urlsplit(visit(platform, url).removeprefix(f"{platform.url}/#"))
    assert place.path == "/apps"
    return dict(parse_qsl(place.query))


def finish(person, callback, **options):
    return person.post("/v1/apps/callback", json=callback, **options)


def connect(platform, person, app="notes"):
    assert finish(person, approved(platform, person, app)).status_code == 204
    return person.ok("GET", "/v1/apps")[0]["id"]


def in_turn(platform, grant):
    return bind(current().replace(api_url=platform.url, grant=grant))


def whose(platform, grant, address="app:notes"):
    with in_turn(platform, grant), plugins.connect(address) as server:
        return plugins.result_text(server.call_tool("get_person"))


def post_call(client, app="notes"):
    """A request as a client of the older protocol begins a session."""
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    return client.post(f"/v1/mcp/apps/{app}", json=body, headers={"Accept": "application/json, text/event-stream"})
