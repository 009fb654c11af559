"""`splox platform user`: manage people, their tokens and their budgets."""

import asyncio
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from splox import guard
from splox.cli import json_option, print_json, print_table, print_text
from splox.machine import InputError, SploxError, current
from splox.runtime._extra import require_platform

from .._database import Database, Transaction
from .._settings import database_of
from .._store import people, usage
from ._options import database_option

_usd_option = click.option(
    "--usd", metavar="USD", type=click.FloatRange(0, 10**9), help="US dollars that they may spend in a month."
)
_tokens_option = click.option(
    "--tokens", metavar="COUNT", type=click.IntRange(0, 10**15), help="Tokens that they may use in a month."
)


@click.group()
def user() -> None:
    """Add people, and manage their tokens and budgets.

    Names ignore letter case. A change holds at once, also in a platform that is running.
    """


@user.command()
@click.argument("name")
@_usd_option
@_tokens_option
@database_option
@json_option
def add(name: str, usd: float | None, tokens: int | None, database: str | None, as_json: bool) -> None:
    """Add a person, and print the token that they sign in with."""
    with _transaction(database, create=True) as db:
        if not (person_id := people.add(db, name)):
            raise InputError(f"{name!r} is here already. For a new token: splox platform user token NAME")
        people.set_budget(db, person_id, _amount(usd), tokens)
        issued = people.issue_token(db, person_id, "first token")
    _show_token(name, issued.token, as_json)


@user.command("list")
@database_option
@json_option
def list_people(database: str | None, as_json: bool) -> None:
    """List people, with what they have spent this month."""
    month = usage.month_of(time.time())
    with _transaction(database) as db:
        rows: list[dict[str, Any]] = [
            {key: person[key] for key in ("name", "budget_usd", "budget_tokens")}
            | usage.spending(db, person["id"], month).model_dump()
            for person in people.everyone(db)
        ]
    if as_json:
        print_json(rows)
        return
    cells = (
        (row["name"], _of(row["usd"], row["budget_usd"], usage.dollars), _of(row["tokens"], row["budget_tokens"]))
        for row in rows
    )
    print_table(("NAME", "USD", "TOKENS"), cells, empty="Nobody is here yet. Run: splox platform user add NAME")


@user.command()
@click.argument("name")
@database_option
@json_option
def token(name: str, database: str | None, as_json: bool) -> None:
    """Print a new token for a person."""
    with _transaction(database) as db:
        issued = people.issue_token(db, people.named(db, name)["id"], "from the operator")
    _show_token(name, issued.token, as_json)


@user.command()
@click.argument("name")
@database_option
@json_option
def revoke(name: str, database: str | None, as_json: bool) -> None:
    """Revoke all of a person's tokens and sessions. Their machines stay linked."""
    with _transaction(database) as db:
        people.revoke_tokens(db, people.named(db, name)["id"])
    said = f"{name} is signed out everywhere. For a new token: splox platform user token NAME"
    _done(said, {"name": name}, as_json)


@user.command()
@click.argument("name")
@_usd_option
@_tokens_option
@click.option("--unlimited", is_flag=True, help="Lift the limits that are not given.")
@database_option
@json_option
def budget(
    name: str, usd: float | None, tokens: int | None, unlimited: bool, database: str | None, as_json: bool
) -> None:
    """Set what a person may spend on models in a calendar month (UTC)."""
    if usd is None and tokens is None and not unlimited:
        raise InputError("Give --usd, --tokens or --unlimited.")
    with _transaction(database) as db:
        person = people.named(db, name)
        if not unlimited:
            usd = person["budget_usd"] if usd is None else usd
            tokens = person["budget_tokens"] if tokens is None else tokens
        people.set_budget(db, person["id"], _amount(usd), tokens)
    limits = [f"${usage.dollars(usd)}"] if usd is not None else []
    limits += [f"{tokens:,} tokens"] if tokens is not None else []
    said = f"{name} may use {' and '.join(limits) or 'any amount'} a month."
    _done(said, {"name": name, "budget_usd": usd, "budget_tokens": tokens}, as_json)


@user.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--keep-apps", is_flag=True, help="Leave their connections at Nango, as when it cannot be reached.")
@database_option
@json_option
def remove(name: str, yes: bool, keep_apps: bool, database: str | None, as_json: bool) -> None:
    """Delete a person, with their machines, chats, data and connected apps."""
    with _transaction(database) as db:
        person_id = people.named(db, name)["id"]
    if not yes:
        if not sys.stdin.isatty():
            raise InputError(f"This deletes all of {name}'s chats and data for good. Pass --yes to go ahead.")
        if not click.confirm(f"Delete {name} with all their chats and data?", err=True):
            raise SploxError("Nothing was deleted.")
    if not keep_apps:
        require_platform()
        from .._apps import forget_person

        try:
            asyncio.run(forget_person(current(), person_id))
        except SploxError as error:
            raise type(error)(f"{name} is not removed. {error} --keep-apps goes ahead without Nango.") from None
    with _transaction(database) as db:
        people.remove(db, person_id)
    if (folder := people.folder(current(), person_id)).exists():
        shutil.rmtree(folder)
    _done(f"{name} is removed.", {"name": name}, as_json)


@contextmanager
def _transaction(database: str | None, *, create: bool = False) -> Iterator[Transaction]:
    guard.require_person(current(), "manage a platform's people, whose tokens answer its questions")
    location = database_of(current(), database)
    if not create and "://" not in location and not Path(location).exists():
        raise InputError(f"There is no platform database at {location}. `splox platform user add NAME` makes one.")
    with Database(location) as opened, opened.transaction() as db:
        yield db


def _amount(usd: float | None) -> float | None:
    if usd != usd:  # a range lets NaN through
        raise InputError("--usd must be a number.")
    return usd


def _of(spent: float, budget: float | None, spelled: Callable[[float], str] = "{:,}".format) -> str:
    return spelled(spent) + ("" if budget is None else f" of {spelled(budget)}")


def _done(said: str, result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print_text(said, err=True)


def _show_token(name: str, secret: str, as_json: bool) -> None:
    if not as_json:
        print_text(secret)
    said = f"{name} signs in on the page with this token. It is not stored, and cannot be shown again."
    _done(said, {"name": name, "token": secret}, as_json)
