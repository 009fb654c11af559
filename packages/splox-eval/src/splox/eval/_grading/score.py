"""Run the graders on a finished run, and compute its score."""

from collections.abc import Container, Iterable

from splox import guard
from splox.agents.js_regex import encodable

from .._results.schema import GraderResult, RunResult
from .._results.transcript import Run
from .graders import Grade, Grader
from .inputs import Unavailable
from .judge import Ask, Judgement, NotGraded, shortened

KEPT_EVIDENCE = 2000


async def grade(run: Run, graders: Iterable[Grader], indicators: Container[str], ask: Ask, result: RunResult) -> None:
    """Fills `result` as it goes, so that one whose judge fails still has the raw replies."""
    for grader in graders:
        indicator = grader.name in indicators
        try:
            verdict = await grader.grade(run, ask)
        except Unavailable as lack:
            verdict = Grade(0, str(lack))
        except NotGraded as error:
            unread = Grade(0, str(error), Judgement(replies=error.replies))
            result.graders.append(_recorded(grader, unread, indicator, scored=False))
            raise NotGraded(f"grader {grader.name}: {error}") from error
        result.graders.append(_recorded(grader, verdict, indicator, scored=not indicator))
    scored = [one for one in result.graders if one.scored]
    # Finer than the means of scores, or those of thirds would differ by their rounding, and one arm seem worse.
    result.score = round(sum(one.weight * one.score for one in scored) / sum(one.weight for one in scored), 14)
    result.passed = all(one.passed for one in scored)


def _recorded(grader: Grader, verdict: Grade, indicator: bool, *, scored: bool) -> GraderResult:
    return GraderResult(
        name=grader.name,
        passed=verdict.score == 1,
        score=float(verdict.score),
        weight=grader.weight,
        explanation=storable(verdict.explanation),
        with_only=indicator,
        scored=scored,
        judge_votes=verdict.judgement.votes or None,
        judge_replies=[*map(storable, verdict.judgement.replies)] or None,
        evidence=verdict.evidence and shortened(storable(verdict.evidence), KEPT_EVIDENCE),
    )


def storable(text: str) -> str:
    return guard.mask_known(encodable(text))
