"""The contest: fit on some items, race the fixes on others, and measure them on a third part that decided nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from primacy.data.items import Item
from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.fixes.asker import Asker, Outcome
from primacy.fixes.base import Fix
from primacy.runs.standings import Decided, Entrant, Part, Unused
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
            f"A contest needs at least {FEWEST_ITEMS} items, {FEWEST_ITEMS // 2} of them not held out, and a few "
            f"hundred to tell much. There are {len(items):,}: raise --limit, or lower --held-out."
        )
    fitting = min(FITTING_ITEMS, kept // 3)
    return Split(items[:fitting], items[fitting:kept], items[kept:])


@dataclass
class _Runner:
    fix: Fix
    fitted: dict[int, Fix] = field(default_factory=dict)  # by draw
    decided: list[Decided] = field(default_factory=list)
    dropped: str | None = None

    def selection(self) -> list[Decided]:
        return [one for one in self.decided if one.part == "selection" and one.draw == 0]

    def right(self) -> Floats:
        return np.array([one.right for one in self.selection()], dtype=np.float64)

    def tokens(self) -> float:
        return float(np.mean([one.tokens for one in self.selection()]))


class Contest:
    def __init__(
        self, asker: Asker, fixes: Sequence[Fix], parts: Split, *, budget: float | None, announce: Callable[[str], None]
    ) -> None:
        self._asker, self._parts, self._budget, self._announce = asker, parts, budget, announce
        self._runners = [_Runner(fix) for fix in fixes]
        self._none = self._runners[0]
        self.unused: list[Unused] = []

    def select(self) -> tuple[str, str | None]:
        """The nominee, and if that is `none`, why."""
        items, done = self._parts.selection, 0
        while done < len(items):
            heat = items[done : max(FIRST_HEAT, 2 * done)]
            self._run(self._none, heat, "selection", draws=(0, 1))
            for runner in self._standing()[1:]:
                self._run(runner, heat, "selection", draws=(0,))
            done += len(heat)
            self._drop_losers(done)
        answers = {(one.item, one.answer) for one in self._none.decided}
        if len(answers) == len(items):
            return "none", f"no answer changed with the order on the {len(items):,} selection items"
        rivals = [one for one in self._contenders() if clearly_above_zero(one.right() - self._none.right())]
        if not rivals:
            within = "" if self._budget is None else " within the budget"
            return "none", f"no fix{within} clearly beat one plain call on the {len(items):,} selection items"
        leader = max(rivals, key=lambda runner: runner.right().mean())
        gaps = [(runner, leader.right() - runner.right()) for runner in rivals]
        near = [runner for runner, gap in gaps if gap.mean() <= standard_error(gap)]
        return min(near, key=_Runner.tokens).fix.name, None

    def measure(self) -> list[Decided]:
        items = self._parts.held_out
        for runner in list(self._runners):
            count = max(DROPPED_ITEMS, len(items) // 10) if runner.dropped else len(items)
            self._run(runner, items[:count], "held_out", draws=(0, 1))
        return [one for runner in self._runners for one in runner.decided]

    def entrants(self) -> list[tuple[Entrant, Fix]]:
        """Each with the fitted fix that would ship."""
        return [
            (
                Entrant(
                    name=one.fix.name,
                    about=one.fix.about,
                    control=one.fix.control,
                    sorts=one.fix.sorts,
                    dropped=one.dropped,
                ),
                one.fitted[0],
            )
            for one in self._runners
        ]

    def _standing(self) -> list[_Runner]:
        return [runner for runner in self._runners if not runner.dropped]

    def _contenders(self) -> list[_Runner]:
        return [runner for runner in self._standing() if not runner.fix.control]

    def _drop_losers(self, items: int) -> None:
        """A fix goes when it is clearly behind another, unless it is the cheaper and ahead of `none`."""
        for runner in self._contenders()[1:]:
            cost = runner.tokens() / max(self._none.tokens(), 1)
            if self._budget is not None and cost > self._budget:
                runner.dropped = f"at {cost:.2f} plain calls it is over the budget"
        contenders = self._contenders()
        for runner in contenders[1:]:
            gains = runner.right().mean() > self._none.right().mean()
            ahead = [other for other in contenders if clearly_above_zero(other.right() - runner.right())]
            if ahead := [other for other in ahead if not gains or other.tokens() <= runner.tokens()]:
                leader = max(ahead, key=lambda other: other.right().mean())
                runner.dropped = f"it was clearly behind {leader.fix.name} after {items:,} items"

    def _run(self, runner: _Runner, items: list[Item], part: Part, draws: tuple[int, ...]) -> None:
        fix = runner.fix
        self._announce(f"{fix.name}, {part.replace('_', '-')} items")
        with self._unless_unusable(runner):
            if self._budget is not None and fix.least_cost > self._budget:
                raise NotApplicableError(f"it costs at least {fix.least_cost:g} plain calls, over the budget")
            for draw in draws:
                if draw not in runner.fitted:
                    start = runner.fitted.get(0, fix) if fix.sorts else fix  # so that it can avoid its first order
                    runner.fitted[draw] = self._asker.fit(start, self._parts.fitting, draw)
                outcomes = self._asker.decide(runner.fitted[draw], items, draw)
                if runner is self._none and all(outcome.errors for outcome in outcomes):
                    raise ModelError("Every plain call failed. Run `primacy audit` with the same flags to see why.")
                runner.decided += [self._record(fix, part, draw, *pair) for pair in zip(items, outcomes, strict=True)]

    @contextmanager
    def _unless_unusable(self, runner: _Runner) -> Iterator[None]:
        try:
            yield
        except (NotApplicableError, ModelError) as error:
            # A model that still answers a plain call has refused this fix's requests, and no others.
            failed = isinstance(error, ModelError)
            if runner is self._none or (failed and not self._asker.works(self._parts.selection[0])):
                raise
            self._runners.remove(runner)
            self.unused.append(Unused(name=runner.fix.name, reason=str(error).splitlines()[0]))

    def _record(self, fix: Fix, part: Part, draw: int, item: Item, outcome: Outcome) -> Decided:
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
        )
