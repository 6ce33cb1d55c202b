"""One tactic's trials as arrays of [items, lengths, depths]."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from primacy.runs.depth_figures import Placed
from primacy.stats.trials import Floats


class Grids:
    """A short list has fewer depths, so there is a grid for each number of them, the most last. NaN is no value."""

    def __init__(self, trials: Sequence[Placed], items: Mapping[str, int]) -> None:
        self.trials, self._items = trials, items
        places = sorted({(trial.length, trial.slot) for trial in trials})
        self.slots: dict[int, list[int]] = defaultdict(list)  # by length
        for length, slot in places:
            self.slots[length].append(slot)
        sizes = sorted({len(slots) for slots in self.slots.values()})
        self.lengths = [[length for length, slots in self.slots.items() if len(slots) == size] for size in sizes]
        self._places = {
            (length, slot): (number, row, column)
            for number, lengths in enumerate(self.lengths)
            for row, length in enumerate(lengths)
            for column, slot in enumerate(self.slots[length])
        }
        self.hits = self.of(lambda trial: trial.right)
        # One failure takes its item out at every depth of that length, or the depths would not be paired.
        self.paired = [np.where(np.isnan(grid).any(2, keepdims=True), np.nan, grid) for grid in self.hits]
        self.lost = 1 - sum(np.count_nonzero(~np.isnan(grid)) for grid in self.paired) / len(trials)

    def of(self, value: Callable[[Placed], bool | None]) -> list[Floats]:
        shapes = [(len(self._items), len(lengths), len(self.slots[lengths[0]])) for lengths in self.lengths]
        grids = [np.full(shape, np.nan) for shape in shapes]
        for trial in self.trials:
            if (found := value(trial)) is not None:
                number, row, column = self._places[trial.length, trial.slot]
                grids[number][self._items[trial.item], row, column] = found
        return grids

    def by_length(self, grids: Sequence[Floats]) -> dict[int, Floats]:
        """[items, depths] for each length."""
        return {
            length: grid[:, row]
            for lengths, grid in zip(self.lengths, grids, strict=True)
            for row, length in enumerate(lengths)
        }
