"""A model's edits, made ready for its prompts."""

from collections.abc import Sequence
from functools import cached_property

from primacy.attention.editor import Editor, check
from primacy.attention.insertions import Insertions
from primacy.design.edits import Edit, Marks
from primacy.design.prompt import Prompt
from primacy.errors import NotApplicableError
from primacy.models.local.inside import sink_weights
from primacy.models.local.loading import Checkpoint
from primacy.models.local.packing import Tokens
from primacy.models.local.tokens import Encoder


class Edits:
    def __init__(self, edits: Sequence[Edit], checkpoint: Checkpoint, encoder: Encoder, *, scoring: bool) -> None:
        if edits:
            check(edits, checkpoint.config)
        self._edits, self._checkpoint, self._encoder, self._scoring = edits, checkpoint, encoder, scoring
        self.insertions = Insertions(edits, checkpoint.tokenizer)

    @cached_property
    def editor(self) -> Editor | None:
        """None where the edits, if any, only insert tokens. It loads the weights."""
        if not self._edits:
            return None
        model = self._checkpoint.weights()
        editor = Editor(self._edits, model, lambda: sink_weights(model, self._checkpoint.tokenizer))
        return editor if editor.edits else None

    def tokens(self, prompt: Prompt) -> tuple[Tokens, Marks]:
        """What the model reads, with any tokens inserted, and where the list lies in that if an edit needs to know."""
        tokens = self.own_tokens(prompt)
        if not self._edits:
            return tokens, Marks()
        marks = self.marks(prompt)
        self.insertions.check(len(tokens), marks)
        return tuple(self.insertions.spliced(tokens, marks)), self.insertions.marks(marks)

    def own_tokens(self, prompt: Prompt) -> Tokens:
        return self._encoder.prompt(prompt, scoring=self._scoring)

    def positions(self, prompt: Prompt, offsets: Sequence[int]) -> list[int]:
        """Where some of its characters lie among those."""
        return self._encoder.positions(prompt, offsets, scoring=self._scoring)

    def marks(self, prompt: Prompt) -> Marks:
        """Before any insertion."""
        return self.list_marks(prompt) if any(edit.needs_list for edit in self._edits) else Marks()

    def list_marks(self, prompt: Prompt) -> Marks:
        if len(prompt.spans) < 2:
            raise NotApplicableError(
                "The list cannot be found in the prompt. The template must write each option once, as it is."
            )
        return Marks(*self.positions(prompt, prompt.list_span()))
