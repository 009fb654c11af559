"""The plugins of one session: loading, dispatch, snapshots and audit."""

import inspect
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from a2e._errors import PluginError, SnapshotNotFoundError, as_message, explain
from a2e._storage.snapshots import SnapshotStore
from a2e._wire import REQUESTS, capability_name, encode
from a2e.caps.base.protocol import A2EError, A2EEvent, A2EMessage
from a2e.caps.env.protocol import EnvExpListResponse
from a2e.caps.skills.protocol import SkillDiscoverResponse
from a2e.caps.tools.protocol import ToolListResponse
from a2e.core.plugins.interface import A2EPlugin
from a2e.core.server._host.state import HostState
from a2e.core.server._session.runner import Job, Runner

_T = TypeVar("_T")

# The request that the calling code works for. Tasks inherit it, so their events name it even after its reply.
_request: ContextVar[Job | None] = ContextVar("request", default=None)

_READ_ONLY = {f"env/{verb}/req" for verb in ("observe", "space", "render", "exp/list")}
_READ_ONLY |= {"tool/list/req", "skill/discover/req", "memory/retrieve/req"}

# Replies that every plugin adds to: the field that holds the list, and what tells its items apart.
_LISTS: dict[type, tuple[str, Callable[[Any], Any]]] = {
    ToolListResponse: ("tools", attrgetter("name")),
    SkillDiscoverResponse: ("skills", attrgetter("name")),
    EnvExpListResponse: ("episodes", id),
}

# The error when no plugin answers: its code, the request's field that holds the unknown name, and its message.
_UNCLAIMED = {
    "tool/call/req": ("unknown_tool", "tool_name", "No tool is named {!r}."),
    "skill/call/req": ("unknown_skill", "name", "No skill is named {!r}."),
    "env/reset/req": ("reset_denied", "env_name", "No environment is named {!r}."),
    "env/space/req": ("invalid_message", "env_name", "No environment named {!r} describes its spaces."),
}


class Dispatcher:
    """Routes requests to a session's plugins. It is also the PluginHost that they are given."""

    def __init__(self, host: HostState, runner: Runner, write: Callable[[bytes], None]) -> None:
        self.session_id = ""
        self.agent_id = ""
        self.plugins: list[A2EPlugin] = []
        self._host = host
        self._runner = runner
        self._write = write
        self._routes: dict[str, list[tuple[A2EPlugin, type[BaseModel]]]] = {}
        self.autosave = host.store is not None and host.config.snapshot_mode in ("hybrid", "host")
        self._cleared = False
        self._audited: tuple[str, str, Job | None] | None = None

    def resolve(self, result: _T | Awaitable[_T]) -> _T:
        return self._runner.wait_for(result) if inspect.isawaitable(result) else result

    def _is_alone(self, plugin: A2EPlugin) -> bool:
        return all(other is plugin or other.type != plugin.type for other in self.plugins)

    def _audit(self, plugin: str, type: str, response: object, req_id: str, started: float) -> None:
        log, job = self._host.audit_log, self._runner.running
        if not log.enabled or self._audited == (plugin, req_id, job):  # the plugin has called audit_handle itself
            return
        self._audited = (plugin, req_id, job)
        try:
            config = self._host.config
            outcome = getattr(response, "data", None)  # a tool or a skill fails inside an ordinary reply
            log.record(
                session_id=config.host_id if config.audit.session_id_source == "host_id" else self.session_id,
                agent_id=self.agent_id,
                plugin=plugin,
                type=type[:200],
                req_id=req_id,
                correlation_id=str(job.fields.get("correlation_id") or "")[:200] if job else "",
                success=not isinstance(response, A2EError) and getattr(outcome, "success", True),
                duration_ms=round((time.monotonic() - started) * 1000, 3),
                error_code=response.code if isinstance(response, A2EError) else getattr(outcome, "error_code", None),
                input_bytes=job.size if job else 0,
                output_bytes=len(encode(response)) if isinstance(response, BaseModel) else 0,
            )
        except Exception as error:
            self._host.logger.warning("A request to %s is missing from the audit log: %s", plugin, error)

    def _send(self, message: A2EMessage) -> None:
        job = _request.get() or (self._runner.running if getattr(message, "req_id", "") else None)
        if job and isinstance(message, A2EEvent) and message.req_id in ("", job.id):
            seq = message.seq if "seq" in message.model_fields_set else job.events
            message = message.model_copy(update={"req_id": job.id, "seq": seq})
            job.events += 1
        line = encode(message)
        if len(line) > (limit := self._host.config.global_limits.max_message_bytes):
            raise PluginError("runtime_error", f"An event is over the limit of {limit:,} bytes (max_message_bytes).")
        self._write(line)

    def _load_plugins(self, capabilities: Iterable[str]) -> None:
        wanted = set(map(capability_name, capabilities))
        shared = {"audit_log": self._host.audit_log, "session_id": self.session_id}
        for factory in self._host._factories:
            if factory.entry.type not in wanted:
                continue
            try:
                plugin = factory.build(self, shared)
                plugin.set_push_callback(self._send)
                self.resolve(plugin.setup(self, plugin.config))
                self.plugins.append(plugin)
                for name, cls in (plugin.supported_messages() or {}).items():
                    if not (isinstance(cls, type) and issubclass(cls, BaseModel)):
                        raise TypeError(f"supported_messages() gives {cls!r} for {name}, which is not a model class")
                    self._routes.setdefault(name, []).append((plugin, cls))
            except (Exception, SystemExit) as error:
                cause = self._report(factory.entry.name, error).message
                raise PluginError("runtime_error", f"The plugin {factory.entry.name} did not start: {cause}") from None
        for name, route in self._routes.items():
            route.sort(key=lambda handler: -handler[0].priority)
            self._routes[name] = [handler for handler in route if handler[0].exclusive][:1] or route

    def dispatch(self, job: Job) -> BaseModel:
        """Run every plugin on the route. The first result that is not None, a reply or an error, is the answer."""
        fields = job.fields
        answer: BaseModel | None = None
        for plugin, cls in self._routes.get(fields["type"]) or self._refuse(fields["type"]):
            try:
                request = cls.__pydantic_validator__.validate_python(fields)
            except ValidationError as error:
                invalid = A2EError(code="parse_error", message=f"Invalid {fields['type']}: {explain(error)}")
                self._audit(plugin.name, fields["type"], invalid, job.id, job.started)
                answer = answer or invalid
                continue
            outer = _request.set(job)
            try:
                reply: Any = plugin.handle(request)
                if not isinstance(reply, BaseModel):
                    reply = self.resolve(reply)
                    if reply is not None and not isinstance(reply, BaseModel):
                        raise TypeError(f"handle() returned a {type(reply).__name__}, not a message or None")
            except (Exception, SystemExit) as error:
                reply = self._report(plugin.name, error, plugin.type)
            finally:
                _request.reset(outer)
            if self.autosave and job.failure is None and fields["type"] not in _READ_ONLY:
                reply = self._save(plugin) or reply
            try:
                plugin.audit_handle(request, reply, job.id, job.started)
            except Exception as error:
                self._host.logger.warning("audit_handle of %s failed: %s", plugin.name, error)
            answer = reply if answer is None else _joined(answer, reply, getattr(request, "limit", None))
        return answer if answer is not None else self._unclaimed(fields)

    def _save(self, plugin: A2EPlugin) -> A2EError | None:
        """Save a plugin's state before its reply is sent, so that a crash never loses what a client was told."""
        try:
            if self._cleared:
                self.snapshot("save", "")
            else:
                self._keep_state(plugin.save_state, "")
        except Exception as error:
            message = f"The request was carried out, but its snapshot was not saved: {error}"
            return self._report(plugin.name, PluginError("runtime_error", message), plugin.type)
        return None

    def snapshot(self, verb: str, name: str) -> None:
        """Save, restore or clear all plugins. A record of the session itself says that the snapshot exists."""
        if verb == "restore":
            self.require_snapshot(name)
        elif verb == "clear":
            self._store.delete(self._record(name))
        for plugin in self.plugins:
            with suppress(SnapshotNotFoundError):  # a plugin that was not part of the session then
                self._keep_state(getattr(plugin, f"{verb}_state"), name)
        if verb == "save":
            self._store.save(self._record(name), {"agent_id": self.agent_id})
        if not name:
            self._cleared = verb == "clear"
        elif verb == "restore" and self.autosave:
            self.snapshot("save", "")

    def require_snapshot(self, name: str) -> None:
        try:
            self._store.load(self._record(name))
        except SnapshotNotFoundError:
            what = f"snapshot named {name!r}" if name else "snapshot"
            raise PluginError("unknown_snapshot", f"The session {self.session_id} has no {what}.") from None

    @property
    def _store(self) -> SnapshotStore:
        if self._host.store is None:
            raise PluginError("invalid_message", "This host has no snapshot_store.")
        return self._host.store

    def _record(self, name: str) -> str:
        return f":session:{self._key(name)}"

    def _keep_state(self, method: Callable[..., Any], name: str) -> None:
        self.resolve(method(self._store, self._key(name), self.session_id))

    def _key(self, name: str) -> str:
        return f"{self.session_id}/{name}" if name else self.session_id

    def teardown(self) -> None:
        self._routes = {}
        while self.plugins:
            plugin = self.plugins.pop()
            try:
                self.resolve(plugin.teardown())
            except (Exception, SystemExit) as error:
                self._report(plugin.name, error)

    def _report(self, plugin: str, error: BaseException, capability: str = "") -> A2EError:
        if not isinstance(error, PluginError):
            self._host.logger.error("The plugin %s raised an exception", plugin, exc_info=error)
        return as_message(error, capability)

    def _refuse(self, name: str) -> Any:
        negotiated = {plugin.type for plugin in self.plugins}
        capability = capability_name(name.partition("/")[0])
        built_in = name in REQUESTS.get(capability, {})
        offered = any(factory.entry.type == capability for factory in self._host._factories)
        if capability not in negotiated and (built_in or offered):
            advice = "Name it in agent_caps." if offered else "This host has no plugin for it."
            raise PluginError("unauthorized", f"The capability {capability!r} was not negotiated. {advice}")
        if built_in:
            raise PluginError("invalid_message", f"No plugin of this session handles {name}.")
        agreed = ", ".join(sorted(negotiated)) or "none"
        raise PluginError("parse_error", f"Unknown type {name[:200]}. The session's capabilities: {agreed}.")

    def _unclaimed(self, fields: dict[str, Any]) -> A2EError:
        if known := _UNCLAIMED.get(fields["type"]):
            code, field, text = known
            asked = ", ".join(plugin.name for plugin, _ in self._routes[fields["type"]])
            return A2EError(code=code, message=f"{text.format(fields.get(field))} Plugins asked: {asked}.")
        if fields["type"] == "env/batch_step/req":
            return A2EError(code="invalid_message", message="A batch takes open episodes, all of one environment.")
        if fields["type"].startswith("env/") and (episode := fields.get("episode_id")):
            return A2EError(code="invalid_message", message=f"No episode {episode!r} is open. Call reset().")
        return A2EError(code="invalid_message", message=f"No plugin answered {fields['type']}.")


def _joined(first: BaseModel, later: BaseModel | None, limit: int | None) -> BaseModel:
    """Return the first answer. If both are lists, it gains the items that only the later one has."""
    if type(first) not in _LISTS or type(later) is not type(first):
        return first
    field, identity = _LISTS[type(first)]
    known = set(map(identity, items := getattr(first, field)))
    added = [item for item in getattr(later, field) if identity(item) not in known]
    return first.model_copy(update={field: [*items, *added][:limit]})
