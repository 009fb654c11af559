"""The words and figures that the terminal, the Markdown summary and the page share."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .._results.design import OWN_CLIENT
from .._results.figures import Comparison, Usage
from .._results.schema import ArmInfo, PartialReason, Summary
from .._results.statistics import FEWEST_CASES, MOST_CASES, NEGLIGIBLE, Basis

NOTHING = "-"
STOPS: dict[PartialReason, str] = {
    "cost_ceiling": "--max-cost was reached, or cannot be held because a model's price is not known",
    "interrupted": "it was interrupted",
    "auth_failed": "the key was refused",
    "provider_failed": "its runs kept failing",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None, *, signed: bool = False) -> str:
    """Two decimals, or three where those would pass it off as 0 or 1."""
    if value is None:
        return NOTHING
    return f"{value:{'+' if signed else ''}.{3 if 0 < min(abs(value), 1 - abs(value)) < 0.005 else 2}f}"


def interval(bounds: tuple[float, float] | None, *, signed: bool = False) -> str:
    return "" if bounds is None else f"[{figure(bounds[0], signed=signed)}, {figure(bounds[1], signed=signed)}]"


def estimate(value: float | None, bounds: tuple[float, float] | None, *, signed: bool = False) -> str:
    return f"{figure(value, signed=signed)} {interval(bounds, signed=signed)}".rstrip()


def dollars(amount: float) -> str:
    return f"${amount:,.{6 if 0 < amount < 0.001 else 4 if 0 < amount < 0.1 else 2}f}"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 100 else f"{minutes} min" if minutes < 100 else f"{minutes / 60:.1f} h"


def growth(now: float, before: float) -> str:
    """As a percentage, and from a doubling on as a multiple."""
    if not before:
        return NOTHING
    return f"{now / before:.1f} times" if now >= 2 * before else f"{round(now / before - 1, 2) + 0.0:+.0%}"


def on(basis: Basis | None) -> str:
    """The words that follow a verdict."""
    return f" on {basis}" if basis else ""


def subject(summary: Summary) -> str:
    suite = summary.suite
    return suite.ablated_skill or (suite.plugins[0].name if suite.plugins else "this machine")


def client(arm: ArmInfo) -> str:
    return f"{arm.client} {arm.client_version or ''}".strip()


def _model(summary: Summary, arm: ArmInfo) -> str:
    """Without its provider, unless that is what tells two apart."""
    short = {one.model: one.model.partition(":")[2] or one.model for one in summary.arms}
    return short[arm.model] if len(set(short.values())) == len(short) else arm.model


def setting(summary: Summary, arm: ArmInfo) -> str:
    """What tells the arm's client and model from those of the others. Empty if they all have the same."""
    settings = {(one.client, one.model) for one in summary.arms}
    clients = {name for name, _ in settings}
    return " ".join([*[arm.client] * (len(clients) > 1), *[_model(summary, arm)] * (len(settings) > len(clients))])


def variant(arm: ArmInfo) -> str:
    if arm.against:
        return f"at {Path(arm.against).name if Path(arm.against).is_absolute() else arm.against}"
    return f"without {arm.skill}" if arm.skill and arm.name.startswith("without.") else arm.variant


def arm_label(summary: Summary, name: str) -> str:
    arm = summary.arm(name)
    return ", ".join(filter(None, [setting(summary, arm), variant(arm)]))


def compared(summary: Summary, comparison: Comparison) -> str:
    """What a comparison gives the worth of."""
    arm, baseline = summary.arm(comparison.arm), summary.arm(comparison.baseline)
    what = {
        "plugin": "the plugin",
        "skill": f"the skill {baseline.skill}",
        "version": f"the change from {variant(baseline).removeprefix('at ')}",
        "model": f"the change from {_model(summary, baseline)}",
    }[comparison.of]
    return ": ".join(filter(None, [setting(summary, arm), what]))


def verdict(comparison: Comparison) -> str:
    return f"{comparison.verdict}{on(comparison.verdict_rests_on)}" if comparison.verdict else "no scores"


def leading(summary: Summary) -> list[Comparison]:
    """The comparisons that the headline speaks of: those of the same kind as the first."""
    return [one for one in summary.comparisons if one.of == summary.comparisons[0].of]


def headline(summary: Summary) -> str:
    """The finding in a few words, to follow the subject's name."""
    lead, score = leading(summary), summary.aggregates.overall_score
    if not any(one.verdict for one in lead):
        return "no run has a score" if score is None else f"score {figure(score)}"
    if len(lead) == 1:
        is_plain = lead[0].baseline == "without"
        return verdict(lead[0]) if is_plain else f"{compared(summary, lead[0])}: {verdict(lead[0])}"
    verdicts = Counter(map(verdict, lead))
    one_each = len({summary.arm(one.arm).client for one in lead}) == len(lead)
    noun = "client" if one_each else "comparison"
    if len(verdicts) == 1:
        return f"{verdict(lead[0])}, in each of {count(len(lead), noun)}"
    return ", ".join(f"{words} in {n}" for words, n in verdicts.most_common()) + f" of {count(len(lead), noun)}"


def finding(summary: Summary) -> str:
    """The sentences under the headline."""
    totals, lead = summary.aggregates, leading(summary)
    sentences = []
    if len(lead) == 1 and lead[0].verdict:
        sentences += [_delta(lead[0]), *advice(lead[0])]
        if (now := lead[0].usage) and (before := lead[0].baseline_usage) and before.tokens:
            sentences.append(f"{tokens(now, before)}.")
    elif scored := [one for one in lead if one.verdict]:
        sentences.append(f"{_narrowing(any(one.more_runs_help for one in scored))}.")
    elif totals.score_interval and len(summary.arms) <= 2:
        sentences.append(f"The score's 95% interval is {interval(totals.score_interval)}.")
    met = f"{totals.cases_passed} of {count(totals.cases_total, 'case')}"
    return " ".join([*sentences, f"{met} met the threshold of {summary.suite.threshold:g}.", *_caveats(summary)])


def _delta(comparison: Comparison) -> str:
    these, across = (
        interval(one, signed=True) for one in (comparison.delta_interval, comparison.across_cases_interval)
    )
    return f"Delta {figure(comparison.delta, signed=True)}, {these} on these cases and {across} on tasks like these."


def _narrowing(runs_help: bool) -> str:
    runs = ", and so would more runs" if runs_help else "; more runs would hardly do so"
    return f"More cases would narrow the interval across cases{runs}"


def advice(comparison: Comparison) -> Iterator[str]:
    """Say what would settle a verdict that is open: more runs, more cases, or both."""
    if runs := comparison.runs_to_settle:
        is_small = abs(comparison.delta or 0) <= NEGLIGIBLE / 2
        outcome = f"show it to be within {NEGLIGIBLE} of zero" if is_small else "settle it"
        yield f"At this rate, {runs:,} runs per case and arm would {outcome} on these cases."
    elif comparison.verdict == "cannot tell yet":
        yield f"Whatever it changes on these cases is less than {NEGLIGIBLE}."
    narrows = _narrowing(bool(comparison.more_runs_help))
    if cases := comparison.cases_to_settle:
        yield f"{narrows}. About {cases:,} cases like these would settle it."
    elif comparison.verdict_rests_on == "tasks like these":
        yield f"{narrows}."
    elif comparison.cases < FEWEST_CASES:
        yield f"{narrows}. It takes at least {FEWEST_CASES} cases to speak for other tasks."
    else:
        yield f"{narrows}. At this rate, not even {MOST_CASES:,} cases would show an effect."


def tokens(now: Usage, before: Usage) -> str:
    return f"A run takes {now.tokens:,.0f} tokens against {before.tokens:,.0f} ({growth(now.tokens, before.tokens)})"


def _caveats(summary: Summary) -> Iterator[str]:
    totals, of = summary.aggregates, "skill" if summary.suite.ablated_skill else "plugin"
    if totals.cases_worse and len(totals.arms) == 2:
        yield f"{count(totals.cases_worse, 'case')} got worse with the {of}."
    if totals.cases_compared not in (None, totals.cases_total):
        yield f"The figures are over the {count(totals.cases_compared or 0, 'case')} with scores in both arms."
    if totals.judge_verdicts:
        split = f"{totals.judge_disagreements:,} of {count(totals.judge_verdicts, 'verdict')}"
        yield f"The judge's votes disagreed in {split} ({totals.judge_disagreements / totals.judge_verdicts:.0%})."
    if totals.runs_cut_off:
        yield f"In {count(totals.runs_cut_off, 'run')} the model's token limit cut the answer off."
    if totals.runs_with_refused_calls:
        runs = count(totals.runs_with_refused_calls, "run")
        yield f"In {runs} the evaluation refused a call that could have had effects outside it."


def level(summary: Summary) -> str:
    """What the brackets hold."""
    if (number := len(summary.comparisons)) > 1:
        return f"The intervals of the {number} comparisons are widened, so that together they hold at 95%."
    return "Brackets hold 95% intervals."


def measured_with(summary: Summary) -> list[str]:
    """Each client with its version and model."""
    named = (arm.model if arm.client == OWN_CLIENT else f"{client(arm)} with {arm.model}" for arm in summary.arms)
    return [*dict.fromkeys(named)]
