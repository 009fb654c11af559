"""The files of a new project that ships a plugin."""

import json
import keyword
import re
import sys
from pathlib import Path

from .._errors import AgentPluginError
from .._format.faults import schema_url
from .._format.manifest import NAME_RULE, is_plugin_name
from ..documents._files import creating_folder

_PYPROJECT = """\
[build-system]
requires = ["agent-plugins-build", "hatchling"]
build-backend = "agent_plugins.build.hatchling"

[project]
name = "{name}"
version = "0.1.0"
description = "{description}"
requires-python = ">=3.10"

[tool.agent-plugins]
root = "."

[tool.hatch.build.targets.wheel]
packages = ["src/{package}"]
"""

_SKILL = """\
---
name: "{skill}"
description: Explains how to use the Python package {package}. Use when writing or fixing code that imports it.
---

# {name}

Replace this with what an agent must know to use `{package}` well: the common tasks, a short example of each, and the
mistakes to avoid. The description above decides when an agent reads this file.

To see which version is installed, run `python3 scripts/version.py` from this folder.
"""

_SCRIPT = '''\
"""A skill's script can import the library that its wheel carries, and that library's dependencies."""

import {package}

print("{package}", {package}.__version__)
'''


def project_files(name: str) -> dict[str, str]:
    if not is_plugin_name(name):
        raise AgentPluginError(f"{name!r} is not a valid plugin name. {NAME_RULE}")
    skill = re.sub(r"[.-]+", "-", name)
    package = skill.replace("-", "_")
    if package[0].isdigit() or keyword.iskeyword(package) or package in sys.stdlib_module_names:
        package = f"plugin_{package}"
    description = f"Skills for {name}."
    manifest = {"$schema": schema_url("plugin"), "name": name, "version": "0.1.0", "description": description}
    return {
        "pyproject.toml": _PYPROJECT.format(name=name, description=description, package=package),
        "plugin.json": json.dumps(manifest, indent=2) + "\n",
        f"skills/{skill}/SKILL.md": _SKILL.format(name=name, skill=skill, package=package),
        f"skills/{skill}/scripts/version.py": _SCRIPT.format(package=package),
        f"src/{package}/__init__.py": f'"""The library that the plugin {name} teaches."""\n\n__version__ = "0.1.0"\n',
        ".gitignore": "/dist/\n/evals/results/\n.venv/\n.env*\n!.env.example\n*.local.*\n__pycache__/\n",
    }


def write_project(folder: Path, files: dict[str, str]) -> None:
    with creating_folder(folder) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(text, encoding="utf-8", newline="\n")
