"""The models of an evaluation. Every request of a run passes one meter, which counts, records and replays."""

import re
from dataclasses import dataclass, field

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models import Model, ModelRequestParameters, known_model_names
from pydantic_ai.models.wrapper import WrapperModel

from splox.agents import default_model, resolve_model
from splox.agents.hosting import Unstreamed
from splox.machine import current

from .._results.design import Arm
from .._results.plan import Identity
from .._suite.case import Case
from .recording import RunRecording

DEFAULT = "splox:default"
CLIENTS_CHOICE = "default"
"""In `provider:default`, it stands for the model that another client takes when it is told of none."""
PRICE_ADVICE = (
    "Upgrade the package genai-prices, which has the list, name a model that is on it, or leave out --max-cost."
)


def full_name(name: str) -> str:
    """Resolve `name` to `provider:model`. It is the local model only if somebody asked for that."""
    if name == DEFAULT:
        choice = default_model(current())
        if not choice.asked_for:
            resolve_model()  # raises the error that says how to pick one
        name = choice.model
    if name in ("haiku", "sonnet", "opus"):  # Claude Code's short names, for the newest of each
        family = re.compile(rf"anthropic:claude-{name}-(\d+)(?:-(\d\d?))?")
        matches = filter(None, map(family.fullmatch, known_model_names()))
        return max(matches, key=lambda match: (int(match[1]), int(match[2] or 0)))[0]
    return f"anthropic:{name}" if name.startswith("claude-") else name


def model_of(case: Case, arm: Arm, identity: Identity) -> str:
    if case.settings.model and not arm.model:
        return full_name(case.settings.model)
    return identity.model_in(arm.setting)


@dataclass
class Meter:
    """The tokens and cost of one run with one model."""

    name: str
    recording: RunRecording | None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced: str | None = None
    """A model that answered, and has no known price."""
    fault: ModelAPIError | None = field(default=None, repr=False)
    """The latest fault of the provider, even if a retry went well."""
    served_by: str | None = None

    def count(self, response: ModelResponse, *, paid: bool) -> None:
        self.served_by = response.model_name
        self.input_tokens += response.usage.input_tokens
        self.output_tokens += response.usage.output_tokens
        if paid and self.name.partition(":")[0] != "local":
            price = _price(response)
            self.cost += price or 0
            if price is None:
                self.unpriced = response.model_name if self.name.endswith(f":{CLIENTS_CHOICE}") else self.name


def price_warning(name: str) -> str | None:
    """Return what a person with a cost ceiling should know of a model before it is asked."""
    provider, _, model = name.partition(":")
    if model == CLIENTS_CHOICE:
        return (
            f"The client chooses its model ({name}), which may be newer than the list of prices. If so, --max-cost "
            f"stops the evaluation after its first runs. {PRICE_ADVICE}"
        )
    if provider == "local" or _is_listed(provider, model):
        return None
    return (
        f"{name} has no listed price. Unless its provider reports the cost, --max-cost stops the evaluation after its "
        f"first runs. {PRICE_ADVICE}"
    )


def _is_listed(provider: str, model: str) -> bool:
    # A prefix may name an API and no provider, so the model's name alone gets a try too.
    return any(_price(ModelResponse([], model_name=model, provider_name=one)) is not None for one in (provider, None))


_unlisted: set[tuple[str | None, ...]] = set()


def _price(response: ModelResponse) -> float | None:
    name = response.provider_name, response.provider_url, response.model_name
    if response.usage.cost is not None:  # the provider said
        return float(response.usage.cost)
    try:
        return None if name in _unlisted else float(response.cost().total_price)
    except LookupError:
        _unlisted.add(name)  # a search that finds nothing is the slowest
    except ValueError:
        pass  # this reply left its usage out
    return None


class Metered(Unstreamed, WrapperModel):
    """Counts, records and replays requests. It does not stream, since nobody watches a run."""

    def __init__(self, model: Model, meter: Meter) -> None:
        super().__init__(model)
        self._meter = meter

    async def request(
        self, messages: list[ModelMessage], model_settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        meter, recording = self._meter, self._meter.recording
        if recording and recording.replaying:
            response = recording.answer(messages, parameters)
        else:
            try:
                response = await self.wrapped.request(messages, model_settings, parameters)
            except ModelAPIError as fault:
                meter.fault = fault
                raise
            if recording:
                recording.keep(messages, parameters, response)
        meter.count(response, paid=not (recording and recording.replaying))
        return response
