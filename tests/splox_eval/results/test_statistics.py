import random
from itertools import product
from math import comb, prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox.eval._results.comparisons import shared_confidence
from splox.eval._results.statistics import (
    FEWEST_CASES,
    NEGLIGIBLE,
    Cell,
    across_cases,
    basis,
    cases_to_settle,
    delta,
    more_runs_help,
    runs_to_settle,
    score,
    t_quantile,
)

TRIALS = 2000


def cell(*scores):
    made = Cell()
    for one in scores:
        made.add(one)
    return made


def simulate(rates, runs, graders, trials):
    """Intervals for a suite whose cases pass each grader at these rates, with the plugin and without."""
    chance = random.Random(6)

    def arm(rate):
        return cell(*(sum(chance.random() < rate for _ in range(graders)) / graders for _ in range(runs)))

    return [delta([(arm(with_), arm(without)) for with_, without in rates]) for _ in range(trials)]


@pytest.mark.parametrize(
    ("rates", "runs", "graders"),
    [
        ([(0.9, 0.1)] * 3, 5, 1),
        ([(0.7, 0.3)] * 3, 5, 1),
        ([(0.6, 0.5)] * 3, 5, 1),
        ([(1.0, 0.0)] * 3, 5, 1),
        ([(1.0, 0.5)] * 3, 5, 1),
        ([(0.98, 0.9)] * 3, 5, 1),
        ([(0.95, 0.05), (0.5, 0.5), (0.2, 0.6)], 5, 1),
        ([(0.8, 0.4)] * 3, 5, 3),
        ([(0.8, 0.2)] * 12, 3, 1),
        ([(0.6, 0.4)] * 12, 1, 1),
    ],
)
def test_the_interval_covers_the_true_delta(rates, runs, graders):
    truth = sum(with_ - without for with_, without in rates) / len(rates)
    covered = [one.low <= truth <= one.high for one in simulate(rates, runs, graders, TRIALS)]
    assert sum(covered) / TRIALS >= 0.93


@pytest.mark.parametrize(("cases", "runs"), [(1, 1), (1, 2), (1, 3), (1, 5), (2, 1), (3, 1), (5, 1), (2, 3), (3, 3)])
def test_a_scores_interval_covers_the_true_score_from_the_first_run(cases, runs):
    found = {wins: score([Cell(runs, won, won) for won in wins]) for wins in product(range(runs + 1), repeat=cases)}
    for rate in (step / 100 for step in range(101)):
        chances = [comb(runs, won) * rate**won * (1 - rate) ** (runs - won) for won in range(runs + 1)]
        covering = (wins for wins, one in found.items() if one.low <= rate <= one.high)
        assert sum(prod(chances[won] for won in wins) for wins in covering) >= 0.94


@pytest.mark.parametrize("rates", [[0.5] * 3, [0.2] * 3, [0.05, 0.5, 0.95], [0.5] * 12])
@pytest.mark.parametrize("runs", [3, 5])
def test_a_useless_plugin_is_rarely_called_helpful(rates, runs):
    verdicts = [one.verdict for one in simulate([(rate, rate) for rate in rates], runs, 1, TRIALS)]
    assert verdicts.count("helps") / TRIALS <= 0.05


def test_three_cases_of_three_runs_can_show_it():
    won, lost = cell(1, 1, 1), cell(0, 0, 0)
    assert delta([(won, lost)] * 3).verdict == "helps"
    assert delta([(lost, won)] * 3).verdict == "hurts"
    assert delta([(cell(1), cell(0))]).verdict == "cannot tell yet"


cells = st.lists(st.sampled_from([0, 0.25, 1 / 3, 0.5, 1]), min_size=1, max_size=8).map(lambda scores: cell(*scores))


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6))
def test_an_interval_has_width_and_holds_its_estimate(pairs):
    for estimate, lowest in ((delta(pairs), -1), (score([first for first, _ in pairs]), 0)):
        assert lowest <= estimate.low <= estimate.value <= estimate.high <= 1
        assert estimate.low < estimate.high


def test_the_runs_that_it_names_do_settle_it():
    pairs = [(cell(1, 1, 0), cell(1, 0, 0))] * 2
    runs = runs_to_settle(pairs)
    verdicts = [delta([(a.scaled_to(n), b.scaled_to(n)) for a, b in pairs]).verdict for n in (runs - 1, runs)]
    assert verdicts == ["cannot tell yet", "helps"]


def test_no_difference_is_settled_once_it_is_negligible():
    runs = runs_to_settle([(cell(1, 1, 1), cell(1, 1, 1))])
    many = cell(*[1] * runs)
    assert delta([(many, many)]).high <= NEGLIGIBLE
    assert runs_to_settle([(many, many)]) is None


def mixture(*kinds):
    """Tasks of a few kinds, each given as (share, rate with, rate without), and the true delta over them."""
    shares, rates = [share for share, *_ in kinds], [rates for _, *rates in kinds]
    return (lambda chance: chance.choices(rates, shares)[0]), sum(share * (a - b) for share, a, b in kinds)


TASKS = {
    "helps a fifth outright": mixture((0.2, 1, 0), (0.8, 1, 1)),
    "helps most outright": mixture((0.7, 1, 0), (0.3, 0, 0)),
    "helps or harms outright": mixture((0.57, 1, 0), (0.43, 0, 1)),
    "rarely harms": mixture((0.9, 0.9, 0.4), (0.1, 0, 1)),
    "varies smoothly": (lambda chance: (chance.uniform(0.4, 1), chance.uniform(0, 0.8)), 0.3),
    "useless: changes nothing": (lambda chance: [chance.random()] * 2, 0),
    "useless: wins as often as it loses": mixture((0.5, 1, 0), (0.5, 0, 1)),
    "useless: small gains, rare ruin": mixture((0.8, 1, 0.75), (0.2, 0, 1)),
    "useless: varies smoothly": (lambda chance: (chance.random(), chance.random()), 0),
}


def draw_suite(chance, draw, cases, runs):
    return [[cell(*(chance.random() < rate for _ in range(runs))) for rate in draw(chance)] for _ in range(cases)]


@pytest.mark.parametrize("tasks", TASKS)
def test_the_interval_across_cases_covers_the_delta_of_tasks_like_these(tasks):
    """The hardest is a coin's toss on five cases, which all agree once in 16 trials. That leaves 93.75%."""
    (draw, truth), chance = TASKS[tasks], random.Random(18)
    for cases, runs, trials in [(5, 3, 3000), (8, 1, 600), (25, 2, 300)]:
        found = [across_cases(draw_suite(chance, draw, cases, runs)) for _ in range(trials)]
        assert sum(one.low <= truth <= one.high for one in found) / trials >= 0.93
        if tasks.startswith("useless"):
            assert sum(one.verdict == "helps" for one in found) / trials <= 0.05


def test_it_still_finds_a_plugin_that_helps():
    chance, (draw, _) = random.Random(18), TASKS["helps most outright"]
    assert sum(across_cases(draw_suite(chance, draw, 12, 3)).verdict == "helps" for _ in range(200)) >= 180


def test_widened_intervals_seldom_call_any_of_eight_useless_skills_helpful_or_harmful():
    chance, trials = random.Random(19), 300
    alarms = {0.95: 0, shared_confidence(8): 0}
    for _ in range(trials):
        with_, *others = zip(*draw_suite(chance, lambda _: [0.5] * 9, 4, 10), strict=True)
        for level in alarms:
            found = (delta([*zip(with_, other, strict=True)], confidence=level) for other in others)
            alarms[level] += any(one.verdict != "cannot tell yet" for one in found)
    plain, widened = alarms.values()
    assert widened / trials <= 0.05 < plain / trials


def test_a_few_cases_speak_for_no_other_task_however_often_they_run():
    sure = (cell(*[1] * 1000), cell(*[0] * 1000))
    suites = [[sure] * cases for cases in range(1, FEWEST_CASES + 1)]
    rests_on = [basis(delta(pairs), across_cases(pairs)) for pairs in suites]
    assert rests_on == ["these cases"] * (FEWEST_CASES - 1) + ["tasks like these"]
    assert [cases_to_settle(pairs) for pairs in suites] == [FEWEST_CASES] * (FEWEST_CASES - 1) + [None]


def test_more_runs_help_only_where_runs_vary():
    won, lost = cell(*[1] * 5), cell(*[0] * 5)
    assert not more_runs_help([(won, lost), (won, won)] * 5)
    assert more_runs_help([(cell(1, 0), cell(0, 0)), (cell(1, 0), cell(1, 1)), (cell(1, 1), cell(0, 1))] * 10)


def test_students_quantiles_are_those_of_the_tables():
    known = {(0.95, 2): 4.303, (0.95, 3): 3.182, (0.95, 6): 2.447, (0.99, 11): 3.106, (0.999, 120): 3.373}
    assert {key: round(t_quantile(*key), 3) for key in known} == known


@pytest.mark.parametrize(("runs", "least"), [(1, 0.95), (2, 0.95), (3, 0.91), (5, 0.91), (10, 0.91)])
def test_the_delta_of_a_single_case_covers_the_truth_at_any_two_rates(runs, least):
    wins = range(runs + 1)
    intervals = {(a, b): delta([(Cell(runs, a, a), Cell(runs, b, b))]) for a, b in product(wins, wins)}
    chances = {p: [comb(runs, k) * p**k * (1 - p) ** (runs - k) for k in wins] for p in (i / 40 for i in range(41))}
    for p, q in product(chances, chances):
        covering = (outcome for outcome, found in intervals.items() if found.low <= p - q <= found.high)
        assert sum(chances[p][a] * chances[q][b] for a, b in covering) >= least, (p, q)
