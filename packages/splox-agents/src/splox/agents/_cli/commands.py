"""The commands `init`, `run`, `chat`, `agent` and `model`. Each imports Pydantic AI only as it runs."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from agent_plugins import AgentPluginError
from splox.cli import json_option, print_json, print_table, print_text, warn
from splox.machine import InputError, SploxError, current, importing, not_installed

from .._agent.scaffold import make_tree
from .._models.default import configure, default_model
from .._run.host import runtime_part
from .._spec.find import agent_names, completions, list_agents


def _agent_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return completions(typed, agent_names)


def _session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            "--agent",
            metavar="NAME",
            shell_complete=_agent_names,
            help="The agent, as Name or plugin:Name. Default: the chat agent.",
        ),
        click.option("--model", metavar="MODEL", help="Use this model, as provider:name or local, for delegates too."),
        click.option("-c", "--continue", "latest", is_flag=True, help="Go on with the latest conversation."),
        click.option("--resume", metavar="ID", help="Go on with this conversation (see `splox chat --list`)."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@json_option
def init(directory: Path | None, as_json: bool) -> None:
    """Make a machine tree under git, with two agents and an example package. No file is overwritten.

    DIR defaults to SPLOX_TREE_DIR, else ~/harness.
    """
    default = current().tree
    tree = current().path(directory).resolve() if directory else default
    made, kept = make_tree(tree)
    if as_json:
        print_json({"tree": str(tree), "created": made, "kept": kept})
        return
    print_text("\n".join([str(tree), *(f"  created {name}" for name in made), *(f"  kept    {name}" for name in kept)]))
    use = "" if tree == default else f"export SPLOX_TREE_DIR={shlex.quote(str(tree))}\n  "
    print_text(f'\nNext:\n  {use}splox run "How many days are there from 2027-03-14 to 2027-12-25?"', err=True)


@click.command()
@click.argument("words", metavar="PROMPT...", nargs=-1, required=True)
@_session_options
@click.option("--remote", is_flag=True, help="Have the daemon run it, through the platform of `splox login`.")
@json_option
def run(words: tuple[str, ...], remote: bool, as_json: bool, **choices: Any) -> None:
    """Ask an agent one thing. The answer goes to stdout, its tool calls to stderr.

    A PROMPT of - is read from stdin. The machine's tree is made first if there is none. A terminal shows the answer
    as it is written, and a pipe gets it whole.

    --json prints output, tool_calls (each with name, arguments, result and failed), usage and conversation_id. It adds
    error if the turn reached a limit, was cut off or could not be stored.

    \b
        splox run "What day of the week is 2027-03-14?"
        git diff | splox run --agent Executor --json -
    """
    parts = [sys.stdin.buffer.read().decode("utf-8-sig", "replace") if word == "-" else word for word in words]
    prompt = ("\n\n" if "-" in words else " ").join(parts).strip()
    if not prompt:
        raise InputError("The prompt is empty.")
    if remote:
        if (run_remotely := runtime_part("remote")) is None:
            raise InputError(not_installed("--remote", "splox-runtime"))
        run_remotely(prompt, as_json=as_json, **choices)
        return

    with importing():
        from .chat import open_session

    with open_session(**choices) as session:
        session.ask(prompt, as_json=as_json)


@click.command()
@_session_options
@click.option("--list", "listing", is_flag=True, help="List the stored conversations instead.")
@json_option
def chat(listing: bool, as_json: bool, **choices: Any) -> None:
    """Talk with an agent.

    \b
    Enter                   send; pasted lines stay one message
    Alt-Enter, \\ and Enter  start another line
    Up, Down, Ctrl-R        recall what you typed, from SPLOX_HOME/chat-history
    / and Tab               complete a skill, a command or a server's prompt
    /help                   list those
    Ctrl-C                  stop an answer, or discard what you typed
    /new                    start a new conversation
    /exit, Ctrl-D           leave

    Line editing and rendered Markdown need a terminal and the extra splox-agents[chat].
    """
    with importing():
        from .chat import open_session, stored_conversations

    if not listing:
        with open_session(**choices) as session:
            session.converse(as_json=as_json)
    elif as_json:
        print_json(stored_conversations())
    else:
        rows = [one.values() for one in stored_conversations()]
        print_table(["ID", "UPDATED", "AGENT", "TITLE"], rows, empty="No conversation is stored yet.")


@click.group()
def agent() -> None:
    """List and check this machine's agents."""


@agent.command("list")
@json_option
def list_and_check(as_json: bool) -> None:
    """List every agent, and check its file and all that it names, which may start a server.

    Exits 1 if a file has a mistake.
    """
    from .._agent.agent import load_agent
    from .._agent.check_references import check_references

    found = []
    for file in list_agents():
        try:
            check_references(load_agent(file))
            error = None
        except (AgentPluginError, SploxError) as mistake:
            error = str(mistake)
            print_text(f"error: {error}", err=True)
        found.append({"name": file.address, "description": file.description, "path": str(file.path), "error": error})
    if as_json:
        print_json(found)
    else:
        rows = [(one["name"], "(has a mistake)" if one["error"] else one["description"]) for one in found]
        print_table(["AGENT", "DESCRIPTION"], rows, empty="There are no agents. `splox init` makes two.")
    if any(one["error"] for one in found):
        raise SystemExit(1)


@agent.command()
@click.option("--json", "as_json", is_flag=True, help="Print the schema instead.")
def schema(as_json: bool) -> None:
    """Write the agent schema for editors again, with the machine's own capabilities."""
    from .._agent.capability_types import agent_schema, write_schema

    if as_json:
        print_json(agent_schema())
    else:
        print_text(str(write_schema()))


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def model(context: click.Context, as_json: bool) -> None:
    """Show which model `splox:default` is, and why."""
    if context.invoked_subcommand is None:
        _show_model(as_json)


@model.command()
@click.argument("name", metavar="MODEL")
@json_option
def use(name: str, as_json: bool) -> None:
    """Make MODEL this machine's default. `splox:default` takes the setting away.

    \b
        splox model use anthropic:claude-sonnet-5-5
        splox model use local:~/models/qwen.gguf
    """
    from .._models.resolve import checked_name

    configure(current(), kept := checked_name(name))
    if kept and (choice := default_model(current())).model != kept:
        warn(f"{kept} is kept for later. For now another is {choice.reason}, which comes first.")
    _show_model(as_json)


def _show_model(as_json: bool) -> None:
    choice = default_model(current())
    if as_json:
        print_json({"model": choice.model, "reason": choice.reason})
    else:
        print_text(f"{choice.model} ({choice.reason})")
