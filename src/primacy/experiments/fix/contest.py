"""The contest: fit on some items, race the fixes on others, and measure them on a third part."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from primacy.data.items import Item
from primacy.errors import InputError, ModelChangedError, ModelError, NotApplicableError
from primacy.experiments.fix.asker import Asker, Ruling, failure
from primacy.experiments.fix.dispatch import is_refusal
from primacy.experiments.fix.remedies.base import POOL, Ask, Case, Fix, Steps, vote
from primacy.experiments.fix.remedies.orders import Average
from primacy.experiments.fix.summary import Decided, Entrant, Part, Proceedings, Spent, Unused
from primacy.stats.paired import clearly_above_zero, standard_error
from primacy.stats.trials import Floats

FITTING_ITEMS = 32
FIRST_HEAT = 32  # items; each later heat doubles the total
FEWEST_ITEMS = 12
DROPPED_ITEMS = 50  # a dropped fix is measured on so many held-out items, or a tenth of them if that is more


class Split(NamedTuple):
    fitting: list[Item]
    selection: list[Item]
    held_out: list[Item]


def split(items: list[Item], held_out: int | None) -> Split:
    """The items are already shuffled."""
    kept = len(items) - (len(items) // 2 if held_out is None else held_out)
    if len(items) < FEWEST_ITEMS or kept < FEWEST_ITEMS // 2:
        raise InputError(
            f"A contest needs at least {FEWEST_ITEMS} items that differ, {FEWEST_ITEMS // 2} of them not held out, "
            f"and a few hundred to tell much. There are {len(items):,}: raise --limit, or lower --held-out."
        )
    fitting = min(FITTING_ITEMS, kept // 3)
    return Split(items[:fitting], items[fitting:kept], items[kept:])


@dataclass
class _Contender:
    fix: Fix
    fitted: dict[int, Fix] = field(default_factory=dict)  # by draw
    decided: list[Decided] = field(default_factory=list)
    errors: dict[Part, list[str]] = field(default_factory=lambda: defaultdict(list))
    dropped: str | None = None

    def selection(self) -> list[Decided]:
        return [decided for decided in self.decided if decided.part == "selection" and decided.draw == 0]

    def entrant(self) -> Entrant:
        fix = self.fix
        return Entrant(name=fix.name, about=fix.about, control=fix.control, sorts=fix.sorts, dropped=self.dropped)

    def tokens(self) -> float:
        return float(np.mean([decided.tokens for decided in self.selection()]))


class Contest:
    def __init__(
        self,
        asker: Asker,
        fixes: Sequence[Fix],
        parts: Split,
        *,
        has_gold: bool,
        budget: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._asker, self._parts, self._budget, self._announce = asker, parts, budget, announce
        self._runners = [_Contender(fix) for fix in fixes]
        self._none = self._runners[0]
        self._has_gold, self._unused = has_gold, list[Unused]()

    def run(self) -> tuple[Proceedings, list[Decided], dict[str, Fix]]:
        """Also returns each fix as it would ship."""
        nominee, reason = self._select()
        self._measure()
        fitted = {runner.fix.name: runner.fitted[0] for runner in self._runners}
        if nominee not in fitted:
            nominee, reason = "none", f"{nominee} led the selection, but could not be applied to the held-out items"
        used = self._asker.calls.used.values()
        proceedings = Proceedings(
            entrants=[runner.entrant() for runner in self._runners],
            not_applicable=self._unused,
            nominee=nominee,
            reason=reason,
            graded_against="gold" if self._has_gold else "many_orders",
            fitting_items=len(self._parts.fitting),
            budget=self._budget,
            spent=Spent(
                calls=len(used),
                tokens=sum(call.tokens for call in used),
                seconds=sum(call.seconds for call in used),
                errors=sum(call.answer.status == "error" for call in used),
            ),
        )
        return proceedings, [decided for runner in self._runners for decided in runner.decided], fitted

    def exhaust(self) -> None:
        """Ask all that a contest would in which no fix was dropped."""
        for runner in list(self._runners):
            self._run(runner, self._parts.selection, "selection", draws=(0, 1) if runner is self._none else (0,))
        self._measure()

    def _select(self) -> tuple[str, str | None]:
        """The nominee, and if that is `none`, why."""
        items, done = self._parts.selection, 0
        while done < len(items):
            heat = items[done : max(FIRST_HEAT, 2 * done)]
            self._run(self._none, heat, "selection", draws=(0, 1))
            for runner in self._standing()[1:]:
                self._run(runner, heat, "selection", draws=(0,))
            done += len(heat)
            self._drop_losers(done)
        answers = {(plain.item, plain.answer) for plain in self._none.decided if plain.answer is not None}
        if len(answers) == len({item for item, _ in answers}):
            return "none", f"no answer changed with the order on the {len(items):,} selection items"
        rivals = [runner for runner in self._contenders() if self._beats(runner, self._none)]
        if not rivals:
            within = "" if self._budget is None else " within the budget"
            return "none", f"no fix{within} clearly beat one plain call on the {len(items):,} selection items"
        leader = max(rivals, key=self._gain)
        gaps = [(runner, self._lead(leader, runner)) for runner in rivals]
        near = [runner for runner, gap in gaps if not len(gap) or gap.mean() <= standard_error(gap)]
        return min(near, key=_Contender.tokens).fix.name, None

    def _measure(self) -> None:
        items = self._parts.held_out
        for runner in list(self._runners):
            count = max(DROPPED_ITEMS, len(items) // 10) if runner.dropped else len(items)
            self._run(runner, items[:count], "held_out", draws=(0, 1))

    def _lead(self, runner: _Contender, other: _Contender) -> Floats:
        """Item by item, where no call of either failed and the plain call gave an answer."""
        decided = zip(runner.selection(), other.selection(), self._none.selection(), strict=True)
        fair = (pair for *pair, plain in decided if plain.answer is not None and not (pair[0].failed or pair[1].failed))
        return np.array([ours.right - theirs.right for ours, theirs in fair], dtype=np.float64)

    def _beats(self, runner: _Contender, other: _Contender) -> bool:
        return len(lead := self._lead(runner, other)) > 0 and clearly_above_zero(lead)

    def _gain(self, runner: _Contender) -> float:
        return float(lead.mean()) if len(lead := self._lead(runner, self._none)) else 0.0

    def _standing(self) -> list[_Contender]:
        return [runner for runner in self._runners if not runner.dropped]

    def _contenders(self) -> list[_Contender]:
        return [runner for runner in self._standing() if not runner.fix.control]

    def _drop_losers(self, items: int) -> None:
        """A fix goes when it is clearly behind another, unless it is the cheaper and ahead of `none`."""
        for runner in self._contenders()[1:]:
            cost = runner.tokens() / max(self._none.tokens(), 1)
            if self._budget is not None and cost > self._budget:
                runner.dropped = f"at {cost:.2f} plain calls it is over the budget"
        contenders = self._contenders()
        for runner in contenders[1:]:
            gains = self._gain(runner) > 0
            ahead = [other for other in contenders if self._beats(other, runner)]
            if ahead := [other for other in ahead if not gains or other.tokens() <= runner.tokens()]:
                leader = max(ahead, key=self._gain)
                runner.dropped = f"it was clearly behind {leader.fix.name} after {items:,} items"

    def _run(self, runner: _Contender, items: list[Item], part: Part, draws: tuple[int, ...]) -> None:
        fix = runner.fix
        self._announce(f"{fix.name}, {part.replace('_', '-')} items")
        with self._unless_unusable(runner):
            if self._budget is not None and fix.least_cost > self._budget:
                raise NotApplicableError(f"it costs at least {fix.least_cost:g} plain calls, over the budget")
            for draw in draws:
                if draw not in runner.fitted:
                    start = runner.fitted.get(0, fix) if fix.sorts else fix  # so that it can avoid its first order
                    runner.fitted[draw] = self._asker.fit(start, self._parts.fitting, draw)
                outcomes = self._asker.decide(runner.fitted[draw], items, draw, watched=runner is self._none)
                runner.decided += [self._record(fix, part, draw, *pair) for pair in zip(items, outcomes, strict=True)]
                runner.errors[part] += [error for outcome in outcomes for error in outcome.errors]
            errors, calls = runner.errors[part], sum(made.calls for made in runner.decided if made.part == part)
            if 2 * len(errors) > calls:
                raise failure(errors, f"{len(errors):,} of the {calls:,} calls for {fix.name}")

    @contextmanager
    def _unless_unusable(self, runner: _Contender) -> Iterator[None]:
        """Only a fix that cannot apply, or whose requests the service refuses, is left out. An outage ends the run."""
        try:
            yield
        except (NotApplicableError, ModelError) as error:
            if runner is self._none or isinstance(error, ModelChangedError):
                raise
            if isinstance(error, ModelError) and not (is_refusal(str(error)) and self._answers_plainly()):
                advice = f"If only the calls for {runner.fix.name} fail, name the other fixes with --fixes."
                raise ModelError(f"{error}\n{advice}") from error
            self._runners.remove(runner)
            self._unused.append(Unused(name=runner.fix.name, reason=str(error).splitlines()[0]))

    def _answers_plainly(self) -> bool:
        answered = {decided.item for decided in self._none.selection() if not decided.failed}
        return self._asker.works(max(self._parts.selection, key=lambda item: item.id in answered))

    def _record(self, fix: Fix, part: Part, draw: int, item: Item, outcome: Ruling) -> Decided:
        choice = outcome.decision.choice
        return Decided(
            fix=fix.name,
            part=part,
            draw=draw,
            item=item.id,
            order=self._asker.case(item, draw).order,
            choice=None if choice == "tie" else choice,
            gold=item.gold,
            status=outcome.status,
            support=outcome.decision.support,
            calls=outcome.calls,
            tokens=outcome.tokens,
            seconds=outcome.seconds,
            errors=len(outcome.errors),
            inferred=outcome.inferred,
        )


# What stands in for gold where there is none: the model's own answer over many orders.

DRAW = 2  # apart from the two that the fixes use


class _FairVote(Fix):
    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(POOL)]
        random.Random(case._item.id).shuffle(answers)  # a level vote goes to the earliest, which no order may decide
        return vote(answers, ties=case.ties)


def with_reference(asker: Asker, items: list[Item]) -> list[Item]:
    """An item with a failed call is left out, since the rest of its orders are not balanced."""
    try:
        outcomes = asker.decide(Average(name="reference", orders=POOL), items, DRAW, watched=True)
    except NotApplicableError:
        outcomes = asker.decide(_FairVote(name="reference"), items, DRAW, watched=True)
    if 2 * sum(bool(outcome.errors) for outcome in outcomes) > len(outcomes):
        errors = [error for outcome in outcomes for error in outcome.errors]
        raise failure(errors, f"Most items lack their many-order answer, as {len(errors):,} calls")
    whole = (
        (item, outcome.decision.choice) for item, outcome in zip(items, outcomes, strict=True) if not outcome.errors
    )
    return [replace(item, gold=choice) for item, choice in whole if choice is not None]
