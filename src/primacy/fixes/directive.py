"""Tell the model where to look (Guo and Vosoughi 2025)."""

from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import taken

DIRECTIVES = {
    "attend-last": "Pay particular attention to the last third of the options.",
    "attend-middle": "Pay particular attention to the middle third of the options.",
    "attend-equally": "Pay equal attention to every option, wherever it stands in the list.",
}


class Directive(Fix):
    words: str
    about = "a sentence after the list that directs the model's attention"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(case.order, after_list=self.words)]
        return taken(answer)
