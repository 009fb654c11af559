"""Take the plugin out of a wheel or, if it has none, make one that runs its command."""

import json
import re
from pathlib import Path

from agent_plugins import unpack_wheel
from agent_plugins.convert import schema_url, unpack
from agent_plugins.documents import read_text, write_atomic
from splox.machine import InputError

from .._base.download import file_digest
from .._base.types import Fetched, Request, Wheel
from .._signing.signature import SIGNATURE, signer

WHEEL = "wheel"
"""The key of a lock entry's `details` that names its wheel."""


def open_wheel(wheel: Path, request: Request, extras: tuple[str, ...] = ()) -> Fetched:
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    try:
        name, version, *_ = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise InputError(f"{error}. Give the wheel the name that its build gave it.") from error
    contents, folder = request.scratch / "wheel", request.scratch / "plugin"
    info = unpack_whole(wheel, contents)
    signed_by = signer(contents, f"{info}/{SIGNATURE}", wheel.name)
    warnings = []
    if (contents / info / "agent_plugins.json").exists():
        unpack_wheel(wheel, folder)
    else:
        command = _command(contents / info, name)
        _wrap(folder, name, str(version), command)
        warnings.append(f"{wheel.name} holds no plugin, so its command {command} is taken for an MCP server.")
    return Fetched(
        folder,
        request.source,
        signer=signed_by,
        wheel=Wheel(wheel, name, extras),
        details={WHEEL: {"name": wheel.name, "digest": file_digest(wheel)}},
        warnings=tuple(warnings),
    )


def unpack_whole(wheel: Path, folder: Path) -> str:
    """Unpack every file that a wheel's signature covers, and return the name of its metadata folder."""
    unpack(wheel, folder)
    found = [path for path in folder.glob("*.dist-info") if path.is_dir()]
    if len(found) != 1 or not (found[0] / "RECORD").is_file():
        raise InputError(f"{wheel} is not a wheel: it needs one .dist-info folder, with a RECORD. Build it again.")
    about = read_text(found[0] / "WHEEL") if (found[0] / "WHEEL").is_file() else ""
    if newer := re.search(r"(?im)^Wheel-Version: *(?!1\b)(\d\S{0,20})", about):
        raise InputError(f"{wheel.name} has version {newer[1]} of the wheel format. Upgrade Splox to read it.")
    (found[0] / "RECORD").unlink()  # it lists the signature, so the signature cannot list it
    return found[0].name


def _command(info: Path, name: str) -> str:
    from importlib.metadata import PathDistribution

    commands: list[str] = []
    if (listing := info / "entry_points.txt").exists():
        write_atomic(listing, read_text(listing))  # importlib would read it without a limit, and trip over a BOM
        try:
            commands = sorted(PathDistribution(info).entry_points.select(group="console_scripts").names)
        except (TypeError, ValueError) as error:
            raise InputError(f"The entry_points.txt of {name} cannot be read. Build the wheel again.") from error
    commands = [command for command in commands if re.fullmatch(r"\w[\w.-]*", command)]
    for likely in ([name] if name in commands else [], commands, [each for each in commands if "mcp" in each]):
        if len(likely) == 1:
            return likely[0]
    if not commands:
        raise InputError(f"{name} holds no plugin, and no command that could be an MCP server.")
    raise InputError(
        f"{name} holds no plugin, and several commands: {', '.join(commands)}. Install a plugin whose mcp.json "
        f"starts the right one with `uvx --from {name} COMMAND`."
    )


def _wrap(folder: Path, name: str, version: str, command: str) -> None:
    """Write a plugin that runs `command`. Locks hold the digests of these files, so their bytes must never change."""
    manifest = {"$schema": schema_url("plugin"), "name": name, "version": version}
    servers = {"$schema": schema_url("mcp"), "mcpServers": {command: {"type": "stdio", "command": command}}}
    for file, content in (("plugin.json", manifest), ("mcp.json", servers)):
        write_atomic(folder / file, json.dumps(content, indent=2) + "\n")
