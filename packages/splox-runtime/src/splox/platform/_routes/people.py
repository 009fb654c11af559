"""Signing in, tokens, and what a person may use and has used."""

import time
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from .._bodies import Body, Label
from .._context import Anyone, Here, Person
from .._errors import Problem, missing
from .._settings import Limits
from .._store import people, turns, usage

router = APIRouter(tags=["people"])


class SignIn(Body):
    token: str


class TokenRequest(Body):
    name: Label
    days: Annotated[float, Field(gt=0, le=3650)] | None = None


class Me(BaseModel):
    person_id: str
    name: str
    credential: str
    token_id: str | None
    machine_id: str | None
    turn_id: str | None


class Models(BaseModel):
    default: str | None
    models: list[str]
    providers: list[str]


class Month(usage.Spending):
    month: str
    budget_usd: float | None
    budget_tokens: int | None
    models: list[usage.ModelUsage]


@router.post("/session", status_code=201)
async def sign_in(body: SignIn, here: Here) -> people.NewToken:
    """Trade a person's token for one that a browser keeps. Revoking the first ends the session."""
    caller = await here.identify(body.token.strip())
    if not caller or caller.kind != "person":
        raise Problem(401, "This token is unknown, revoked or expired. `splox platform user token NAME` makes one.")
    seconds = people.SESSION_SECONDS
    return await here.database.write(
        people.issue_token, caller.person_id, "browser session", seconds=seconds, parent_id=caller.token_id
    )


@router.delete("/session", status_code=204)
async def sign_out(here: Here, caller: Person) -> None:
    await here.database.write(people.end_session, caller.token_id)


@router.get("/me")
async def who_am_i(caller: Anyone) -> Me:
    return Me(credential=caller.kind, **vars(caller))


@router.get("/tokens")
async def list_tokens(here: Here, caller: Person) -> list[people.Token]:
    return await here.database.read(people.tokens, caller.person_id)


@router.post("/tokens", status_code=201)
async def create_token(body: TokenRequest, here: Here, caller: Person) -> people.NewToken:
    """The answer is the only place where the token is ever shown."""
    seconds = body.days * 86400 if body.days else None
    return await here.database.write(people.issue_token, caller.person_id, body.name, seconds=seconds)


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(token_id: str, here: Here, caller: Person) -> None:
    if not await here.database.write(people.revoke_token, caller.person_id, token_id):
        raise missing("token")


@router.get("/models")
async def list_models(here: Here, caller: Anyone) -> Models:
    """What a picker offers: the operator's models, and the picks that have answered the caller lately.

    A turn may also name any other model of these providers. `local` runs on the machine.
    """
    models, picked = await here.models(), await here.database.read(turns.answering_models, caller.person_id)
    offered = list(dict.fromkeys([*models, *sorted(picked), "local"]))
    return Models(default=next(iter(models), None), models=offered, providers=list(here.settings.providers))


@router.get("/limits")
async def get_limits(here: Here, caller: Anyone) -> Limits:
    return here.settings.config.limits


@router.get("/usage")
async def get_usage(
    here: Here, caller: Person, month: Annotated[str | None, Query(pattern=r"^[0-9]{4}-[0-9]{2}$")] = None
) -> Month:
    """One month's usage, by model. `estimated` counts the replies without final figures, at four bytes a token.

    List prices heed caching, long prompts, and the reply's `service_tier` or `speed`. Anthropic's compaction, advisors
    and fallback attempts count too, even unbilled ones, at their own model's price or else that of the one asked for.
    """
    month = month or usage.month_of(time.time())
    spent = await here.database.read(usage.spending, caller.person_id, month)
    models = await here.database.read(usage.by_model, caller.person_id, month)
    return Month(month=month, models=models, **spent.model_dump(), **vars(caller))
