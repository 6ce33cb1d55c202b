"""Count a fix's calls without making them."""

from collections.abc import Callable, Generator

from primacy.design.prompt import Prompt
from primacy.fixes.dispatch import Dispatcher, Wanted
from primacy.models.base import Answer, Model
from primacy.models.logprobs import check_scorable
from primacy.runs.calls import Calls


class Rehearsal(Dispatcher):
    """It answers in the model's place, always narrowly for the first slot, so that no fix stops early."""

    def __init__(self, length: Callable[[Prompt], int], *, strict: bool) -> None:
        super().__init__(Calls(), strict=strict)
        self._length = length
        self.first: Prompt | None = None
        self.count = self.tokens = 0

    def _stream(self, model: Model, wanted: dict[str, Wanted]) -> Generator[tuple[str, Answer, float], None, None]:
        needs_marks = model.identity().get("logprobs")
        for key, (_, ask, prompt) in wanted.items():
            if needs_marks:
                check_scorable(prompt)
            self.first = self.first or prompt
            self.count, self.tokens = self.count + 1, self.tokens + self._length(prompt)
            choice = sorted(ask.order).index(ask.order[0])
            scores = tuple(-1.0 if option == choice else -1.01 for option in range(len(ask.order)))
            reply = prompt.answers[choice]
            yield (
                key,
                Answer(status="ok", choice=choice, logprobs=scores if ask.scores else None, reply=reply, read="exact"),
                0.0,
            )
