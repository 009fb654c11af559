"""Commands for those who use plugins."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import click

from .._discover.briefing import briefing
from .._discover.distributions import discover
from .._discover.source import Source, open_source
from .._errors import AgentPluginError, Finding, advise
from .._read.skill import SKILL_FILE
from .output import echo, json_option, print_document, print_json, warn


class Environment(NamedTuple):
    python: str
    path: list[str] | None


def _environment(ctx: click.Context, param: click.Parameter, python: str | None) -> Environment:
    if python is None:
        return Environment(sys.executable, None)
    import subprocess

    if Path(python).is_dir():
        python = str(Path(python, "Scripts/python.exe" if os.name == "nt" else "bin/python"))
    ask = "import json, sys; print(); print(json.dumps([sys.executable, sys.path]))"
    try:
        answer = subprocess.run([python, "-I", "-c", ask], input=b"", capture_output=True, check=True, timeout=60)
        return Environment(*json.loads(answer.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError) as error:
        raise click.BadParameter(f"{python} is not a working Python interpreter or virtual environment") from error


python_option = click.option(
    "--python",
    "environment",
    metavar="PATH",
    callback=_environment,
    help="Look in the environment of this interpreter or virtual environment.",
)


def report(finding: Finding) -> None:
    warn(f"{finding.path}: {advise(finding.message, finding.fix)}")


def on_disk(source: Source) -> Source:
    if source.wheel:
        raise AgentPluginError(
            f"{source.wheel} is not installed, so its plugin has no place on disk. Install it first."
        )
    return source


@click.command("list")
@python_option
@json_option
def list_plugins(environment: Environment, as_json: bool) -> None:
    """List installed plugins and their skills.

    A damaged installation gets a warning and hides no other.
    """
    discovery = discover(path=environment.path)
    for finding in discovery.findings:
        report(finding)
    rows = [
        (name, plugin.path, [skill / SKILL_FILE for skill in plugin.skills])
        for name, plugin in discovery.plugins.items()
    ]
    if as_json:
        print_json([{"distribution": name, "root": root, "skills": skills} for name, root, skills in rows])
        return
    for name, root, skills in rows:
        echo(name, root)
        for skill in skills:
            echo("", "skill", skill)
    if not rows:
        echo(f"No distribution in the environment of {environment.python} has a plugin.", err=True)


@click.command()
@click.argument("distribution")
@python_option
@json_option
def locate(distribution: str, environment: Environment, as_json: bool) -> None:
    """Print the folder of an installed plugin."""
    with open_source(distribution, report, environment.path) as source:
        root = on_disk(source).plugin.path
    if as_json:
        print_json({"distribution": distribution, "root": root})
    else:
        echo(root)


@click.command()
@click.argument("distribution")
@click.option("--skill", metavar="NAME", help="Print only this skill.")
@python_option
def read(distribution: str, skill: str | None, environment: Environment | None) -> None:
    """Print a briefing on a plugin, with the text of its skills.

    DISTRIBUTION is the name that pip knows, a plugin's folder (./my-plugin) or a wheel file. An invalid skill is
    skipped, but --skill prints it if its --- lines are intact.
    """
    python, path = environment or (sys.executable, None)
    with open_source(distribution, report, path) as source:
        print_document(briefing(source, skill, python=python, report=report))
