"""The contest: fit on some items, race the fixes on others, and measure the leaders on a third part.

A contest of format 1 goes on under the rules that it began with, or resuming it would ask for other calls.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from primacy.data.items import Item
from primacy.errors import InputError, ModelChangedError, ModelError, NotApplicableError
from primacy.experiments.fix.abstention import answerable
from primacy.experiments.fix.asker import Asker, Ruling, failure
from primacy.experiments.fix.dispatch import is_refusal
from primacy.experiments.fix.records import Decided, Entrant, Part, Proceedings, Spent, Unused
from primacy.experiments.fix.remedies import Field
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.fix.remedies.one_call import Shuffled
from primacy.stats.paired import clearly_above_zero, standard_error
from primacy.stats.trials import Floats

FITTING_ITEMS = 32
FIRST_HEAT = 32  # items; each later heat doubles the total
FEWEST_ITEMS = 12
FINALISTS = 4
DROPPING_RISK = 0.005  # of one comparison. A heat makes many, and the best fix must come through them all
WORTHWHILE = 0.02  # the least gain for which a fix is kept in the race
NEAR = 0.01  # the most that a cheaper fix may trail the leader by, and take its place
DROPPED_ITEMS = 50  # in format 1 a dropped fix was measured on so many held-out items, or a tenth if that is more


class Split(NamedTuple):
    fitting: list[Item]
    selection: list[Item]
    held_out: list[Item]

    def with_fitting(self, wanted: int) -> "Split":
        """For a fix that learns from more items. They come off the selection's end, so all fixes share its start."""
        kept = len(self.fitting) + len(self.selection)
        end = kept - max(min(wanted, 2 * kept // 3), len(self.fitting))
        return Split(self.fitting + self.selection[end:], self.selection[:end], self.held_out)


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


@dataclass(eq=False)
class _Contender:
    fix: Fix
    parts: Split
    fitted: dict[int, Fix] = field(default_factory=dict)  # by draw
    decided: list[Decided] = field(default_factory=list)
    selection: list[Decided] = field(default_factory=list)  # those that ship, in the order of the items
    merits: list[float] = field(default_factory=list)  # of those; NaN where a call failed
    errors: dict[Part, list[str]] = field(default_factory=lambda: defaultdict(list))
    dropped: str | None = None

    def tokens(self) -> float:
        return float(np.mean([decided.tokens for decided in self.selection]))


class Contest:
    def __init__(
        self,
        asker: Asker,
        entered: Field,
        parts: Split,
        *,
        has_gold: bool,
        budget: float | None,
        max_error: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._asker, self._parts, self._named, self._announce = asker, parts, entered.named, announce
        self._has_gold, self._budget, self._max_error = has_gold, budget, max_error
        self._shipped, self._is_open = asker.setting.shipped, entered.is_open
        self._needs_flips = not asker.prompts.is_free  # fewer passages can help a model that ignores their order
        self._runners = [
            _Contender(fix, parts.with_fitting(fix.fitting_items * self._shipped)) for fix in entered.fixes
        ]
        self._none, self._unused = self._runners[0], list[Unused]()

    def run(self) -> tuple[Proceedings, list[Decided], dict[str, Fix]]:
        """Also returns each fix as it would ship."""
        self._race(self._runners)
        self._race(self._follow_ups(self._gain))
        nominee, reason = self._nominate()
        finalists = self._finalists(nominee)
        self._measure(finalists)
        fitted = {runner.fix.name: runner.fitted[0] for runner in self._runners}
        if nominee not in fitted:
            nominee, reason = "none", f"{nominee} led the selection, but could not be applied to the held-out items"
        used, out = self._asker.calls.used.values(), [runner for runner in self._runners if runner not in finalists]
        proceedings = Proceedings(
            entrants=[self._entrant(runner) for runner in self._runners if runner in finalists],
            dropped=[Unused(name=runner.fix.name, reason=runner.dropped or self._outranked(runner)) for runner in out],
            not_applicable=self._unused,
            nominee=nominee,
            reason=reason,
            graded_against="gold" if self._has_gold else "many_orders",
            fitting_items=len(self._parts.fitting),
            budget=self._budget,
            max_error=self._max_error,
            spent=Spent(
                calls=len(used),
                tokens=sum(call.tokens for call in used),
                seconds=sum(call.seconds for call in used),
                errors=sum(call.answer.status == "error" for call in used),
            ),
        )
        return proceedings, [decided for runner in self._runners for decided in runner.decided], fitted

    def exhaust(self) -> None:
        """Ask all that a contest would in which no fix was dropped, and the dearest led."""
        for runner in list(self._runners):
            self._run(runner, runner.parts.selection, "selection", draws=(0, 1) if runner is self._none else (0,))
        for runner in self._follow_ups(_Contender.tokens):
            self._run(runner, runner.parts.selection, "selection", draws=(0,))
        dearest = sorted(self._contenders(), key=_Contender.tokens)[-FINALISTS - 1 :]
        self._measure([runner for runner in self._runners if runner in dearest or self._is_always_measured(runner)])

    def _race(self, entered: list[_Contender]) -> None:
        done = 0
        while entered and done < len(self._parts.selection):
            heat = slice(done, done := max(FIRST_HEAT, 2 * done))
            for runner in (runner for runner in self._standing() if runner in entered):
                looks = runner is self._none and self._needs_flips and not (self._shipped and self._has_flipped())
                self._run(runner, runner.parts.selection[heat], "selection", draws=(0, 1) if looks else (0,))
            self._drop_losers()

    def _follow_ups(self, merit: Callable[[_Contender], float]) -> list[_Contender]:
        """Those of the leader among the fixes that have any. They join the contest."""
        leader = max((each for each in self._contenders() if each.fix.follow_ups()), key=merit, default=self._none)
        entered = {runner.fix.name for runner in self._runners}
        further = [_Contender(fix, self._parts) for fix in leader.fix.follow_ups() if fix.name not in entered]
        self._runners += further * self._is_open
        return further * self._is_open

    def _has_flipped(self) -> bool:
        answers = {(plain.item, plain.answer) for plain in self._none.decided if plain.answer is not None}
        return len(answers) > len({item for item, _ in answers})

    def _drop_losers(self) -> None:
        """A fix goes when it is clearly behind another, unless it is the cheaper and ahead of `none`."""
        for runner in self._contenders()[1:]:
            cost = runner.tokens() / max(self._none.tokens(), 1)
            if self._budget is not None and cost > self._budget:
                runner.dropped = f"at {cost:.2f} plain calls it is over the budget"
        contenders, risk = self._contenders(), DROPPING_RISK if self._shipped else 0.05
        for runner in contenders[1:]:
            gains, after = self._gain(runner) > 0, f"after {len(runner.selection):,} items"
            peers = (other for other in contenders if runner.fix.is_elaborate or not other.fix.is_elaborate)
            ahead = [other for other in peers if _is_clear(self._lead(other, runner), risk)]
            if ahead := [other for other in ahead if not gains or other.tokens() <= runner.tokens()]:
                runner.dropped = f"it was clearly behind {max(ahead, key=self._gain).fix.name} {after}"
            elif self._shipped and not self._max_error and _is_clear(WORTHWHILE - self._lead(runner, self._none), risk):
                runner.dropped = f"its gain was clearly under {100 * WORTHWHILE:.0f} points {after}"

    def _nominate(self) -> tuple[str, str | None]:
        """The nominee, and if that is `none`, why."""
        items = f"the {len(self._parts.selection):,} selection items"
        wanted = (runner for runner in self._contenders() if self._shipped and runner.fix.name in self._named)
        if self._needs_flips and not (self._has_flipped() or any(_is_clear(self._lead(r, self._none)) for r in wanted)):
            return "none", f"no answer changed with the order on {items}"
        simplest = max((runner for runner in self._contenders() if not runner.fix.is_elaborate), key=self._gain)
        fit = [
            each for each in self._contenders() if not each.fix.is_elaborate or _is_clear(self._lead(each, simplest))
        ]
        rivals = [runner for runner in fit if _is_clear(self._lead(runner, self._none))]
        if not rivals and self._max_error and (surest := self._surest(self._max_error)):
            return surest.fix.name, None
        if not rivals and self._shipped:  # the held-out items may show what these were too few for
            rivals = [runner for runner in fit if self._gain(runner) > 0]
        if not rivals:
            within = "" if self._budget is None else " within the budget"
            return "none", f"no fix{within} {'beat it' if self._shipped else 'clearly beat one plain call'} on {items}"
        leader = max(rivals, key=self._gain)
        slack = min(self._gain(leader) / 4, NEAR) if self._shipped else np.inf
        gaps = [(runner, self._lead(leader, runner)) for runner in rivals]
        near = [runner for runner, gap in gaps if not len(gap) or gap.mean() <= min(standard_error(gap), slack)]
        return min(near, key=_Contender.tokens).fix.name, None

    def _surest(self, error: float) -> _Contender | None:
        """The fix that can answer most items at that error rate, if that is more than the plain call can."""
        shares = {runner: answerable(runner.selection, error) for runner in self._contenders()}
        near = [runner for runner, share in shares.items() if share >= max(shares.values()) - WORTHWHILE]
        return None if self._none in near else min(near, key=_Contender.tokens)

    def _finalists(self, nominee: str) -> list[_Contender]:
        leaders = sorted(self._contenders()[1:], key=self._gain, reverse=True)[:FINALISTS]
        return [
            runner
            for runner in self._runners
            if runner in leaders or runner.fix.name == nominee or self._is_always_measured(runner)
        ]

    def _is_always_measured(self, runner: _Contender) -> bool:
        return not self._shipped or runner.fix.control or runner.fix.name in self._named

    def _outranked(self, runner: _Contender) -> str:
        return f"it was not among the {FINALISTS} leaders after {len(runner.selection):,} items"

    def _measure(self, finalists: list[_Contender]) -> None:
        items = self._parts.held_out
        for runner in finalists:
            count = max(DROPPED_ITEMS, len(items) // 10) if runner.dropped and not self._shipped else len(items)
            self._run(runner, items[:count], "held_out", draws=(0, 1))

    def _lead(self, runner: _Contender, other: _Contender) -> Floats:
        """Item by item, where no call of either failed and the plain call gave an answer."""
        count = min(len(runner.merits), len(other.merits))
        lead = np.array(runner.merits[:count]) - np.array(other.merits[:count])
        return np.asarray(lead[~np.isnan(lead)])

    def _gain(self, runner: _Contender) -> float:
        return float(lead.mean()) if len(lead := self._lead(runner, self._none)) else 0.0

    def _standing(self) -> list[_Contender]:
        return [runner for runner in self._runners if not runner.dropped]

    def _contenders(self) -> list[_Contender]:
        return [runner for runner in self._standing() if not runner.fix.control]

    def _run(self, runner: _Contender, items: list[Item], part: Part, draws: tuple[int, ...]) -> None:
        fix = runner.fix
        self._announce(f"{fix.name}, {part.replace('_', '-')} items")
        with self._unless_unusable(runner):
            for draw in draws:
                if draw not in runner.fitted:
                    runner.fitted[draw] = self._fit(runner, draw)
                outcomes = self._asker.decide(runner.fitted[draw], items, draw, watched=runner is self._none)
                decided = [self._record(fix, part, draw, *pair) for pair in zip(items, outcomes, strict=True)]
                runner.decided += decided
                runner.errors[part] += [error for outcome in outcomes for error in outcome.errors]
                if (part, draw) == ("selection", 0):
                    runner.selection += decided
                    fair = zip(runner.selection, self._none.selection, strict=False)
                    runner.merits = [np.nan if own.failed or plain.answer is None else own.merit for own, plain in fair]
            errors, calls = runner.errors[part], sum(made.calls for made in runner.decided if made.part == part)
            if 2 * len(errors) > calls:
                raise failure(errors, f"{len(errors):,} of the {calls:,} calls for {fix.name}")

    def _fit(self, runner: _Contender, draw: int) -> Fix:
        fix = runner.fix
        if draw and not fix.refits:
            return runner.fitted[0]
        if self._budget is not None and fix.least_cost > self._budget:
            raise NotApplicableError(f"it costs at least {fix.least_cost:g} plain calls, over the budget")
        if fix.needs_gold and not self._has_gold:
            raise NotApplicableError("it needs gold labels")
        is_idle = fix.control and fix.fitting_items and fix.name not in self._named
        if is_idle and all(other.fix.controlled_by != fix.name for other in self._runners):
            raise NotApplicableError("it is the control of a fix that did not take part")
        start = runner.fitted.get(0, fix) if fix.sorts else fix  # so that it can avoid its first order
        return self._asker.fit(start, runner.parts.fitting, draw)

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
        answered = {decided.item for decided in self._none.selection if not decided.failed}
        return self._asker.works(max(self._parts.selection, key=lambda item: item.id in answered))

    def _entrant(self, runner: _Contender) -> Entrant:
        fix, fitting = runner.fix, len(runner.parts.fitting)
        order = f" in {'your own' if self._shipped else 'a shuffled'} order" * (runner is self._none)
        return Entrant(
            name=fix.name,
            about=fix.about + order,
            control=fix.control,
            sorts=fix.sorts,
            dropped=runner.dropped,
            fitting_items=fitting if fitting > len(self._parts.fitting) else None,
        )

    def _record(self, fix: Fix, part: Part, draw: int, item: Item, outcome: Ruling) -> Decided:
        case, decision, shuffles = self._asker.case(item, draw), outcome.decision, isinstance(fix, Shuffled)
        return Decided(
            fix=fix.name,
            part=part,
            draw=draw,
            item=item.id,
            order=case.shuffles(1, draw)[0] if shuffles else case.order,
            drawn=shuffles or case.is_drawn,
            choice=None if decision.choice == "tie" else decision.choice,
            choices=decision.choices,
            label=decision.label,
            gold=item.gold,
            target=item.target,
            status=outcome.status,
            support=decision.support,
            calls=outcome.calls,
            tokens=outcome.tokens,
            seconds=outcome.seconds,
            errors=len(outcome.errors),
            inferred=outcome.inferred,
        )


def _is_clear(lead: Floats, risk: float = 0.05) -> bool:
    return len(lead) > 0 and clearly_above_zero(lead, risk)
