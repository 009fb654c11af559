"""Convert a pack to a plugin. The same pack always gives the same files."""

import json
import posixpath
import shutil
from pathlib import Path
from typing import Any

from agent_plugins.convert import copy_files, schema_url
from agent_plugins.documents import did_you_mean, first_few, read_yaml
from splox.guard import Permissions
from splox.machine import NAMESPACE, InputError

from .._base.types import Converted, Fetched
from .._signing.signature import SIGNATURE
from .format import DESCRIPTION, REQUIREMENTS, SERVER, SOURCES, Pack
from .levels import declared_levels, declared_permissions, declared_secrets
from .manifest import MANIFEST, Manifest
from .remote import read_remote
from .requirements import requirements
from .tools import ToolFinder
from .worker.wire import RESUME

_WORKER = f"{NAMESPACE}/worker"
_FOR_PACKS = ("exceptions.py", "model.py")
_SERVE = """import sys
from pathlib import Path

sys.path.insert(0, str(here := Path(__file__).resolve().parent))
from splox_worker.server import main

main(here.parent / "pack.json")
"""


def find_packs(folder: Path) -> list[Path]:
    """Return the folder if it is a pack, else the packs right below it, unless it is a plugin."""
    if (folder / MANIFEST).is_file():
        return [folder]
    if any((folder / name).exists() for name in ("plugin.json", ".claude-plugin", "skills")):
        return []
    return sorted(path.parent for path in folder.glob(f"*/{MANIFEST}") if not path.parent.is_symlink())


def convert_pack(fetched: Fetched, destination: Path, only: str | None) -> Converted | None:
    if not (packs := find_packs(fetched.folder)):
        return None
    folder = _pick(packs, only, fetched.source)
    manifest = Manifest(read_yaml(folder / MANIFEST))
    manifest.choice(("0.1", "0.2", "0.3"), "manifest_version")
    manifest.choice(("python", "remote"), "runtime")
    if manifest.text("transport"):
        raise manifest.error((), "lists an MCP server, and is no pack", "Put its command in a plugin's mcp.json.")
    name = manifest.matching(r"(?=.{3,60}$)[a-z0-9]+(-[a-z0-9]+)*", "3 to 60 of a-z, 0-9 and -", "package_id")
    root = destination / name
    warnings = [str(note) for note in copy_files(folder, root / SOURCES)]
    if (root / SOURCES / SIGNATURE).exists():
        warnings.append(f"Its {SIGNATURE} is not checked: a pack is signed when it is published to a registry.")
    _write(root, manifest)
    return Converted(root, (*warnings, *manifest.warnings))


def _pick(packs: list[Path], only: str | None, source: str) -> Path:
    names = [pack.name for pack in packs]
    if only is None:
        if len(packs) == 1:
            return packs[0]
        raise InputError(f"{source} holds {len(packs)} packs. Pick one with --only: {first_few(names)}.")
    for pack in sorted(packs, key=lambda pack: pack.name != only):
        if only == pack.name or only == Manifest(read_yaml(pack / MANIFEST)).text("package_id"):
            return pack
    raise InputError(f"{source} holds no pack {only!r}. {did_you_mean(only, names)}".rstrip())


def _write(root: Path, manifest: Manifest) -> None:
    sources, levels = root / SOURCES, declared_levels(manifest)
    kind = manifest.choice(("toolpack", "agent", "upgrade", "skill"), "package_type") or "toolpack"
    if manifest.text("runtime").lower() == "remote":
        levels |= {"network": "restricted", "filesystem": "none", "code_execution": "none", "model": "none"}
        (remote, found, permissions), main_tool = read_remote(manifest, levels), ""
    else:
        finder, remote = ToolFinder(manifest, sources, levels, is_agent=kind == "agent"), None
        found, permissions = finder.find(), declared_permissions(manifest, levels)
        main_tool = finder.main_tool(found)
    modules = [each.module for each in found if each.module]
    if manifest.get(list, "capabilities", "resources") or manifest.get(list, "capabilities", "prompts"):
        manifest.warn(("capabilities",), "has prompts or resources, and only its tools are served")
    pack = Pack(
        name=root.name,
        title=manifest.text("name") or root.name,
        package_type=kind,
        publisher=manifest.text("publisher"),
        tags=manifest.texts("tags"),
        frameworks=manifest.texts("compatibility", "frameworks"),
        levels=levels,
        auth_type=manifest.text("connector", "auth_type"),
        import_roots=sorted({posixpath.normpath(f"{SOURCES}/{module.root}") for module in modules}),
        tools=[each.tool for each in found],
        agent=_agent(manifest) if kind == "agent" else None,
        main_tool=main_tool,
        remote=remote,
    )
    file_arguments = {name for tool in pack.tools for name in tool.paths if not name.startswith(("out_", "output"))}
    resuming = {} if pack.agent is None else {RESUME: "compute"}
    settings = {
        "permissions": (permissions | Permissions(files=file_arguments)).to_json(),
        "actions": {each.tool.name: each.action for each in found if each.action} | resuming,
        "secrets": declared_secrets(manifest),
    }
    about = {
        "version": manifest.text("version"),
        "description": manifest.text("summary") or manifest.text("description"),
        "author": pack.publisher and {"name": pack.publisher},
        "keywords": pack.tags,
    }
    about = {key: value for key, value in about.items() if value}
    plugin = {"$schema": schema_url("plugin"), "name": pack.name, **about, "extensions": {NAMESPACE: settings}}

    needed = requirements(sources, manifest, modules) if modules else []
    # Without an environment of its own it runs on Splox's interpreter, whose packages are none of its business.
    flags = ["-I", "-B"] if needed else ["-I", "-B", "-S"]
    server = {"type": "stdio", "command": "python", "args": [*flags, f"${{PLUGIN_ROOT}}/{_WORKER}/serve.py"]}
    _copy_worker(root / _WORKER)
    texts = {
        "plugin.json": _json(plugin),
        "mcp.json": _json({"$schema": schema_url("mcp"), "mcpServers": {SERVER: server}}),
        DESCRIPTION: pack.to_text(),
        f"{_WORKER}/serve.py": _SERVE,
        REQUIREMENTS: "".join(f"{line}\n" for line in needed),
    }
    for name, text in texts.items():
        if text:
            (root / name).write_text(text, encoding="utf-8", newline="\n")


def _agent(manifest: Manifest) -> dict[str, Any]:
    texts = {key: manifest.text("agent", key) for key in ("goal", "system_prompt")}
    limits = [key for key in ("max_iterations", "max_tool_calls") if manifest.text("agent", "limits", key)]
    return texts | {
        key: int(manifest.matching(r"[0-9]{1,9}", "a whole number", "agent", "limits", key)) for key in limits
    }


def _copy_worker(folder: Path) -> None:
    here = Path(__file__).parent
    (package := folder / "splox_worker").mkdir(parents=True)
    for module in (here / "worker").glob("*.py"):
        shutil.copyfile(module, package / module.name)
    (sdk := folder / "agentnode_sdk").mkdir()
    for name in _FOR_PACKS:
        shutil.copyfile(here.parents[2] / "agentnode_sdk" / name, sdk / name)
    (sdk / "__init__.py").write_bytes(b"from .exceptions import *\n")


def _json(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"
