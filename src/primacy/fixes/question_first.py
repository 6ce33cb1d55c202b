"""State the item before the list too, so that the model reads each option knowing what it is looking for."""

from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import taken


class QuestionFirst(Fix):
    name: str = "question-first"
    words: str = "You will be asked about this:"
    about = "the item is also stated at the start"

    def decide(self, case: Case) -> Steps:
        if not case.text:
            raise NotApplicableError("it needs the items' text: name its column with --text")
        (answer,) = yield [Ask(case.order, first=f"{self.words} {case.text}")]
        return taken(answer)
