"""Record an arm's attention on its own prompts, and its loss on prose in their place."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from primacy.attention.edits import Marks
from primacy.data.corpus import shipped_corpus
from primacy.experiments.explain.summary import Look, Sink
from primacy.experiments.sinks.run import spots_of, token_name
from primacy.stats.sinks import THRESHOLD, sinks_of
from primacy.stats.slots import third_weights
from primacy.stats.trials import Floats
from primacy.tasks.prompt import Prompt

if TYPE_CHECKING:
    from primacy.models.local.inspection import RecordedAttention
    from primacy.models.local.model import LocalModel


PASSAGES = 12
PASSAGE_BOUNDS = 32, 256  # the fewest and the most
CONTINUATION = 32  # tokens that an encoder-decoder is scored on


class _Recorded:
    """One prompt. Positions count the tokens that the model reads, inserted ones included."""

    def __init__(self, local: "LocalModel", prompt: Prompt) -> None:
        own, self.own_marks = local.edits.own_tokens(prompt), local.edits.list_marks(prompt)
        self.tokens = local.edits.insertions.spliced(own, self.own_marks)
        self.marks = local.edits.insertions.marks(self.own_marks)
        self.seen: RecordedAttention = local.inspector().attention(np.array([own]), self.own_marks, answer=True)
        self.causal = not (encoder := local.anatomy.encoder_layers)
        # T5's decoder has one query here, which would make a sink of whatever it reads.
        self.own_layers, self.answer_layers = slice(encoder or None), slice(encoder, None)

    def index(self, position: int | str) -> int:
        return len(self.tokens) - 1 if position == "end" else int(position)


def find_sink(local: "LocalModel", prompts: Sequence[Prompt]) -> Sink:
    """The position before the list, or an encoder's end, that most heads attend to; and the runner-up as a control."""
    recorded = [_Recorded(local, prompt) for prompt in prompts]
    first = recorded[0]
    before = list(range(min(recording.marks.start for recording in recorded)))
    places: list[int | str] = [*before, *["end"] * (not first.causal)]
    mean = np.stack(
        [recording.seen.mean[0][..., [recording.index(place) for place in places]] for recording in recorded]
    )
    own = mean[:, first.own_layers]
    ranks = np.lexsort((own.mean((0, 1, 2)), (own > THRESHOLD).mean((0, 1, 2))))[::-1].tolist()
    has_sink = mean[..., ranks[0]].mean(0) > THRESHOLD
    return Sink.model_validate(
        {
            "position": places[ranks[0]],
            "token": token_name(local, first.tokens[first.index(places[ranks[0]])]),
            "other": next((places[rank] for rank in ranks[1:] if places[rank] != "end"), "after-list"),
            "heads": int(has_sink.sum()),
            "other_heads": np.argwhere(~has_sink).tolist(),
            "prompt_tokens": int(np.median([len(recording.tokens) for recording in recorded])),
        }
    )


def look(local: "LocalModel", prompt: Prompt, sink: Sink) -> Look:
    recording = _Recorded(local, prompt)
    index, (start, end) = min(recording.index(sink.position), len(recording.tokens) - 1), recording.marks
    sinks = sinks_of(recording.seen.mean[0, recording.own_layers], start, causal=recording.causal)
    edges = local.edits.positions(prompt, [edge for span in prompt.spans for edge in span])
    moved = local.edits.insertions.moved
    options = [
        slice(moved(a, recording.own_marks), moved(b - 1, recording.own_marks) + 1)
        for a, b in zip(edges[::2], edges[1::2], strict=True)
    ]

    def by_slot(weights: Floats) -> Floats:
        return np.array([weights[option].sum() for option in options])

    total, answer = recording.seen.total[0].sum((0, 1)), recording.seen.last[0, recording.answer_layers].sum((0, 1))
    total /= total.sum()
    on_sink, total[index], answer[index] = total[index], 0, 0
    thirds = third_weights(len(options)) @ by_slot(total)
    regions = [on_sink, total[:start].sum(), *thirds, total[start:end].sum() - thirds.sum(), total[end:].sum()]
    return Look(
        heads=sinks[..., 0].size,
        at_sink=int(sinks[..., index].sum()),
        anywhere=int(sinks.any(-1).sum()),
        spots=spots_of(local, sinks, recording.tokens),
        regions=np.clip(regions, 0, 1).round(6).tolist(),
        slots=(by_slot(answer) / max(by_slot(answer).sum(), 1e-30)).round(6).tolist(),
    )


def losses(local: "LocalModel", prompt: Prompt) -> list[float]:
    """The prompt's start stays, so the sink and the edit are the same; prose takes the place of all from the list on.

    A decoder is scored on that prose, and an encoder-decoder on how it goes on.
    """
    from primacy.models.local.inspection import stream

    own, marks, inside = local.edits.own_tokens(prompt), local.edits.list_marks(prompt), local.inspector()
    length = int(np.clip(len(own) - marks.start, *PASSAGE_BOUNDS))
    if window := local.anatomy.window:
        length = min(length, window - marks.start - local.edits.insertions.count)
    marks = Marks(marks.start, min(marks.end, marks.start + length - 1))
    prose, found = stream(shipped_corpus(), local.encoder), []
    for begin in np.linspace(0, len(prose) - length - CONTINUATION, PASSAGES).astype(int):
        row = np.r_[own[: marks.start], prose[begin:][:length]].astype(np.int32)
        if local.anatomy.encoder_layers:
            row, target = np.r_[row, local.encoder.trail].astype(np.int32), prose[begin + length :][:CONTINUATION]
            found.append(inside.continuation_losses(row, target, marks).mean())
        else:
            found.append(inside.losses(row, marks)[marks.start :].mean())
    return [round(float(loss), 6) for loss in found]
