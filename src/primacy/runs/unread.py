"""Stop paying for replies that cannot be read."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Protocol

from primacy.errors import ModelError
from primacy.tasks.prompt import Answer, Status

CHECKS = {20: 1, 100: 10}  # of the first so many replies, how many must have been read
SAMPLES, SAMPLE_LENGTH = 3, 300
_REMEDIES = {
    "unparsed": "Ask for the answer alone, or give a --pattern that finds it, such as 'Answer: (.+)'. "
    "`primacy report DIR --pattern REGEX` tries one on an audit's stored replies, with no call.",
    "cut_off": "They ended before giving an answer. Raise --max-tokens, or ask for the answer alone.",
    "refused": "The model refused. Reword the prompt, or use another model.",
}
_FOR_FREE_TEXT = "Reword the prompt with --template, or use another model."


class Replied(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def reply(self) -> str | None: ...
    @property
    def error(self) -> str | None: ...


class Watch:
    """Raises once the first replies show that few will be read. A failed call is no reply."""

    def __init__(self, *, free_text: bool = False) -> None:
        self._unread, self._replies, self._free_text = list[Answer](), 0, free_text

    def see(self, answer: Answer) -> None:
        if answer.status == "error" or self._replies > max(CHECKS):
            return
        self._replies += 1
        self._unread += [answer] if answer.status in _REMEDIES else []
        if self._replies - len(self._unread) < CHECKS.get(self._replies, 0):
            which = f"{len(self._unread)} of the first {self._replies} replies"
            raise unreadable(self._unread, which, free_text=self._free_text)


def watch(
    answers: Generator[tuple[int, Answer], None, None], *, free_text: bool = False
) -> Generator[tuple[int, Answer], None, None]:
    """Pass answers on under a `Watch`."""
    seen = Watch(free_text=free_text)
    with closing(answers):
        for index, answer in answers:
            yield index, answer
            seen.see(answer)


def refuse_all_failed(records: Sequence[Replied], where: object, *, free_text: bool = False) -> None:
    if all(record.status == "error" for record in records):
        raise ModelError(f"Every trial failed, the first with: {records[0].error}. They are in {where}.")
    if not any(record.status in ("ok", "tie") for record in records):
        unread = [record for record in records if record.status != "error"]
        raise unreadable(unread, f"All {len(unread):,} replies in {where}", free_text=free_text)


def unreadable(unread: Sequence[Replied], which: str, *, free_text: bool = False) -> ModelError:
    texts = list(dict.fromkeys(answer.reply or "" for answer in unread))[:SAMPLES]
    shown = "".join(f"\n  {_shortened(text)!r}" for text in texts)
    status, _ = Counter(answer.status for answer in unread).most_common(1)[0]
    remedy = _FOR_FREE_TEXT if free_text and status == "unparsed" else _REMEDIES[status]
    return ModelError(f"{which} gave no answer that could be read. For example:{shown}\n{remedy}")


def _shortened(text: str) -> str:
    half = SAMPLE_LENGTH // 2
    return text if len(text) <= SAMPLE_LENGTH else f"{text[:half]} [...] {text[-half:]}"
