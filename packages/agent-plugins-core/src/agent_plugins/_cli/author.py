"""Commands for those who write and package plugins."""

from dataclasses import asdict, astuple, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from .._errors import AgentPluginError, Finding
from .._plan.plan import build_plan
from .._read.cost import TokenCost, token_cost
from .._read.loader import load
from .._validate.plugin import validate as validate_plugin
from .._validate.plugin import validate_skill
from .._validate.search import find_targets
from ..scripts import wheel_provides
from .output import counted, echo, json_option, print_json, warn
from .scaffold import project_files, write_project

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("name", type=_PATH)
@json_option
def new(name: Path, as_json: bool) -> None:
    """Start a Python project that ships a plugin.

    NAME is the folder to make. Its last part names the plugin: My_Lib gives my-lib.
    """
    try:
        files = project_files(name.resolve().name.lower().replace("_", "-"))
    except AgentPluginError as error:
        raise click.BadParameter(str(error), param_hint="NAME") from None
    write_project(name, files)
    if as_json:
        print_json({"project": name.resolve(), "files": list(files)})
        return
    for file in files:
        echo(name / file)
    echo(f"Next: write the skill, then run `agent-plugins validate {name}`.", err=True)
    echo("To build: `uv build --find-links DIR`, where DIR has the wheels agent-plugins-core and -build.", err=True)


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path), default=".")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@json_option
@click.pass_context
def validate(ctx: click.Context, path: Path, strict: bool, as_json: bool) -> None:
    """Check a plugin, a skill or a wheel.

    For any other folder it checks the plugins below it, but none inside another. If there are none, it checks the
    skills. An error stops a component from loading, and makes the exit code 1. A warning does not.

    --json gives `ok`, the counts `errors` and `warnings`, the checked folders in `plugins`, their costs in `tokens`,
    and `findings`, each with `plugin`, `severity`, `file`, `line`, `message` and `fix`.
    """
    kind, results = _check(path)
    findings = [(plugin, finding) for plugin, checked in results.items() for finding in checked.findings]
    costs = {plugin: checked.cost for plugin, checked in results.items() if checked.cost}
    errors = sum(finding.severity == "error" for _, finding in findings)
    warnings = len(findings) - errors
    ok = not (findings if strict else errors)
    if as_json:
        keys = ("plugin", "severity", "file", "line", "message", "fix")
        rows = [dict(zip(keys, (plugin, *astuple(finding)), strict=True)) for plugin, finding in findings]
        tokens = {str(plugin): cost.to_json() for plugin, cost in costs.items()}
        counts = {"ok": ok, "errors": errors, "warnings": warnings}
        print_json({**counts, "plugins": list(results), "findings": rows, "tokens": tokens})
    else:
        for _, finding in findings:
            echo(_moved(finding, Path.cwd(), Path()))
        for plugin, cost in costs.items():
            echo(f"{plugin.name} costs {cost}")
        echo(f"{counted(len(results), kind)} checked: {counted(errors, 'error')}, {counted(warnings, 'warning')}")
    ctx.exit(0 if ok else 1)


class _Checked(NamedTuple):
    findings: tuple[Finding, ...]
    cost: TokenCost | None


def _cost(root: Path) -> TokenCost | None:
    try:
        plugin = load(root)
    except AgentPluginError:  # a finding says why
        return None
    return token_cost(plugin) if plugin.skills else None


def _check_skill(folder: Path) -> _Checked:
    findings, loaded = validate_skill(folder)
    return _Checked(findings, token_cost(loaded) if loaded else None)


def _check(path: Path) -> tuple[str, dict[Path, _Checked]]:
    path = path.resolve()
    if path.is_file() and path.suffix == ".whl":
        from .._discover.wheel import unpack_wheel

        with TemporaryDirectory() as scratch:
            plugin = unpack_wheel(path, scratch)
            findings = validate_plugin(plugin, files=plugin._names, provided=wheel_provides(path))
            checked = _Checked(tuple(_moved(one, plugin.path, path) for one in findings), _cost(plugin.path))
        return "plugin", {path: checked}
    if path.is_file() and path.name.endswith((".gz", ".tgz", ".bz2", ".xz", ".tar", ".zip")):
        raise AgentPluginError(f"{path}: of archives, only a wheel can be checked. Unpack it, and name the folder.")
    plugins, skills = find_targets(path)
    if skills:
        return "skill", {folder: _check_skill(folder) for folder in skills}
    return "plugin", {root: _Checked(validate_plugin(root), _cost(root)) for root in plugins}


def _moved(finding: Finding, old: Path, new: Path) -> Finding:
    return replace(finding, path=new / finding.path.relative_to(old)) if finding.path.is_relative_to(old) else finding


@click.command()
@click.argument("project", type=_PATH, default=".")
@json_option
def plan(project: Path, as_json: bool) -> None:
    """List the files that [tool.agent-plugins] selects."""
    selected = build_plan(project)
    if as_json:
        print_json(asdict(selected))
        return
    echo("root", selected.root)
    for file in selected.files:
        echo(file.target, file.source)


@click.command("attach-wheel")
@click.argument("wheels", metavar="WHEEL...", type=_PATH, nargs=-1, required=True)
@click.option("--project", type=_PATH, default=".", metavar="DIR", help="The folder of pyproject.toml. [default: .]")
@click.option("--output-dir", type=_PATH, metavar="DIR", help="Write copies here, and overwrite nothing.")
@json_option
def attach_wheel(wheels: tuple[Path, ...], project: Path, output_dir: Path | None, as_json: bool) -> None:
    """Add the project's plugin to wheels that are already built.

    Each wheel is replaced whole or not at all, and so is an earlier plugin in it. Nothing is recompressed. Past 16 MiB
    of unpacked content, a member keeps its recorded SHA-256 if its recorded size is right. The signatures RECORD.jws
    and RECORD.p7s are dropped with a warning.

    With --json, one wheel gives an object and several give a list.
    """
    try:
        from .. import attach_wheel as attach
    except ModuleNotFoundError as error:
        raise AgentPluginError(str(error)) from None
    if output_dir is not None:
        output_dir.mkdir(parents=True, exist_ok=True)
    results = []
    for wheel in wheels:
        result = attach(wheel, project=project, output_dir=output_dir)
        results.append(asdict(result))
        for signature in result.removed_signatures:
            warn(f"removed the signature {signature}, which no longer matches. Sign {result.output.name} again.")
        if not as_json:
            echo(result.output)
    if as_json:
        print_json(results if len(results) > 1 else results[0])
