"""The options that the commands under `splox plugin eval` share, and their exit code for a fault."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from splox.machine import InputError, SploxError, describe_os_error, sole_cause

from .._results.design import CLIENTS

PATH = click.Path(resolve_path=True, path_type=Path)
EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


class Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # NaN lies in every range
            self.fail(f"{number} is not a finite number.", param, ctx)
        return number


def distinct(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    if "" in values:
        raise click.BadParameter("it is empty.")
    return tuple(dict.fromkeys(values))


def _only(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Click would keep the last value of a repeated option, and measure less than was asked."""
    if len(set(values)) > 1:
        raise click.BadParameter("give one. Arms can be compared only if one judge scores them all.")
    return values[0] if values else None


def _clients(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    for name in (value.partition("=")[0] for value in values):
        if name not in CLIENTS:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(CLIENTS)}.")
    return distinct(ctx, param, values)


def paths_or_names(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """A path is made absolute, which is how it is told from a git ref or a package later."""
    return distinct(
        ctx, param, tuple(str(Path(one).resolve()) if one and Path(one).exists() else one for one in values)
    )


def _tool_globs(ctx: click.Context, param: click.Parameter, globs: tuple[str, ...]) -> tuple[str, ...]:
    if wrong := next((glob for glob in globs if "/" not in glob and glob != "*"), None):
        raise click.BadParameter(f"{wrong!r} names no tool. Write PLUGIN/TOOL, 'PLUGIN/*' or '*'.")
    return globs


package = click.option("--package", metavar="NAME", help="A package of the machine tree.")
eval_dir = click.option("--eval-dir", metavar="DIR", help="The suite's folder in the plugin.  [default: evals]")
output_dir = click.option("--output-dir", metavar="DIR", type=FOLDER, help="[default: evals/results/<timestamp>]")
client = click.option(
    "--client",
    "clients",
    metavar="NAME[=MODEL]",
    multiple=True,
    callback=_clients,
    help=f"Run in this client: {', '.join(CLIENTS)}. May be repeated.  [default: splox]",
)
model = click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    callback=distinct,
    help="For the agent and its delegates: provider:model, or local. May be repeated.  "
    "[default: the case's, else the agent's]",
)
judge_model = click.option(
    "--judge-model",
    metavar="MODEL",
    multiple=True,
    callback=_only,
    help="Judges answers in all arms, and plays agent mocks.  [default: the first model]",
)
against = click.option(
    "--against",
    metavar="REF|PATH",
    multiple=True,
    callback=paths_or_names,
    help="Another version of the plugin: a git ref, a folder or a wheel. May be repeated.",
)
runs = click.option(
    "--runs", metavar="N", type=click.IntRange(1, 100_000), help="Runs per case and arm.  [default: the case's]"
)
concurrency = click.option(
    "--concurrency", "-j", metavar="N", type=click.IntRange(1, 1024), help="Runs at once, or per worker.  [default: 4]"
)
max_cost = click.option(
    "--max-cost",
    "--max-cost-usd",
    metavar="USD",
    type=Number(0, min_open=True),
    help="Start no run after this is spent, at the prices of the package genai-prices.",
)
max_token_growth = click.option(
    "--max-token-growth",
    metavar="PERCENT",
    type=Number(0),
    help="Fail if a run takes this much more tokens than with --against, else without the plugin, or than in result A.",
)
record = click.option("--record", metavar="DIR", type=FOLDER, help="Store the model traffic.")
replay = click.option(
    "--replay", metavar="DIR", type=FOLDER, help="Answer from stored traffic, with no key or network."
)
yes = click.option("--yes", "-y", is_flag=True, help="Accept the permissions that a folder or wheel asks for.")
trust_plugin = click.option(
    "--trust-plugin", is_flag=True, help="The plugin is yours: run its Python, graders and scaffolds unconfined."
)
allow_effects = click.option(
    "--allow-effects",
    metavar="PLUGIN/TOOL",
    multiple=True,
    callback=_tool_globs,
    help="Let the tools named like this change things outside the run.",
)
add = click.option(
    "--with", "add", metavar="REQUIREMENT", multiple=True, help="A package for the plugin's scripts; npm:NAME for Node."
)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the running command's options that were typed."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source(name) != ParameterSource.DEFAULT}


@contextmanager
def exit_2() -> Iterator[None]:
    """Give the block's faults the exit code 2, as here 1 means a missed threshold and nothing else."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        match cause := sole_cause(error):
            case SploxError():
                raise InputError(str(cause)) from error
            case OSError():
                raise InputError(describe_os_error(cause)) from error
        raise
