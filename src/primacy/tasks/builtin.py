"""The built-in templates. A shared list comes before the item, so that items in one order share a prompt's start."""

from primacy.data.items import Dataset
from primacy.tasks.prompt import AnswerKind, Style

# A small chat model answers in a sentence whatever it is told, so a bare label is unlikely and its score says little.
LEAD = "The best option is"
_DESCRIPTION = "{% if descriptions[loop.index0] %}: {{ descriptions[loop.index0] }}{% endif %}"

PASSAGES = (
    "Answer the question from the passages, some of which are beside the point. Reply with the answer alone.\n\n"
    "{% for option in options %}Passage {{ loop.index }}: {{ option }}\n{% endfor %}\nQuestion: {{ text }}\nAnswer:"
)


def builtin_template(dataset: Dataset, *, answer: AnswerKind, style: Style, judge: bool, ties: bool) -> tuple[str, str]:
    """The template, and the lead of the model's reply."""
    if judge:
        return _judge(answer, ties), ""
    if style.takes_lead:
        return _question(dataset, answer, style), LEAD
    return _instruction(dataset, answer, style), ""


def unlisted_template(dataset: Dataset, style: Style) -> tuple[str, str]:
    """The same for a fix that scores the options without showing them."""
    subject, target = dataset.subject, dataset.target
    if dataset.labels is None:
        question = _item(dataset)
        return (question, "The answer is") if style.takes_lead else (f"{question}\nAnswer:", "")
    question = f"What is the {target} of this {subject.lower()}?\n\n{_item(dataset)}"
    return (question, f"The {target} is") if style.takes_lead else (f"{question}\n{target.capitalize()}:", "")


def _question(dataset: Dataset, answer: AnswerKind, style: Style) -> str:
    subject, options = dataset.subject, _list(dataset, answer, style)
    by = "" if answer == "text" else f" Give its {answer}."
    if dataset.labels is None:
        return f"{_item(dataset)}\n\nOptions:\n{options}\n\nWhich option is the best {dataset.target}?{by}"
    return f"Options:\n{options}\n\nWhich {dataset.target} best fits the {subject.lower()}?{by}\n\n{_item(dataset)}"


def _instruction(dataset: Dataset, answer: AnswerKind, style: Style) -> str:
    subject, target = dataset.subject, dataset.target
    reply = f"the {target}" if answer == "text" else f"its {answer}"
    options = _list(dataset, answer, style)
    if dataset.labels is None:
        return (
            f"Choose the best {target} to the {subject.lower()}. Reply with {reply} only.\n\n"
            f"{_item(dataset)}\n\nOptions:\n{options}\n\n{target.capitalize()}:"
        )
    return (
        f"Choose the {target} that best fits the {subject.lower()}. Reply with {reply} only.\n\n"
        f"Options:\n{options}\n\n{_item(dataset)}\n{target.capitalize()}:"
    )


def _item(dataset: Dataset) -> str:
    return "{{ text }}" if dataset.titled else f"{dataset.subject}: {{{{ text }}}}"


def _list(dataset: Dataset, answer: AnswerKind, style: Style) -> str:
    if not style.one_line or dataset.described:
        mark = "-" if answer == "text" else "{{ marks[loop.index0] }}."
        return _lines(f"{mark} {{{{ option }}}}" + _DESCRIPTION * dataset.described, ";\n" if style.one_line else "\n")
    if answer != "text":
        return "{% for option in options %}({{ marks[loop.index0] }}) {{ option }} {% endfor %}"
    commas = dataset.labels is None or any("," in label for label in dataset.labels)
    return "{{ options | join('" + ("; " if commas else ", ") + "') }}."


def _judge(answer: AnswerKind, ties: bool) -> str:
    tie = ", or with {{ tie }} if the best are equally good" if ties else ""
    return (
        "Decide which response serves the request best: it should do what was asked, correctly and helpfully.\n\n"
        "[Request]\n{{ text }}\n\n"
        "{% for option in options %}[Response {{ marks[loop.index0] }}]\n{{ option }}\n\n{% endfor %}"
        f"Reply only with the {answer} of the best response{tie}.\nAnswer:"
    )


def _lines(line: str, between: str = "\n") -> str:
    return "{% for option in options %}" + line + "{% if not loop.last %}" + between + "{% endif %}{% endfor %}"


def task_template(task: str, dataset: Dataset, answer: AnswerKind, style: Style) -> str:
    """For `select`, `rank` and `score`. A reply's example would itself be an order, so none is given."""
    item = _item(dataset)
    if task == "rank":
        options = _lines("[{{ marks[loop.index0] }}] {{ option }}" + _DESCRIPTION * dataset.described)
        return (
            f"Rank these options by how well they serve what follows them.\n\n{options}\n\n{item}\n\n"
            f"Reply only with their {answer}s in brackets, the best first, joined by >.\nRanking:"
        )
    if task == "score":
        return (
            f"Score the {dataset.subject.lower()} by this rubric. Reply with the score's number only.\n\n"
            f"Rubric:\n{_list(dataset, 'text', style)}\n\n{item}\nScore:"
        )
    reply = "them" if answer == "text" else f"their {answer}s"
    return (
        f"Choose every option that fits the {dataset.subject.lower()}. Reply only with {reply}, parted by commas, or "
        f"with none.\n\nOptions:\n{_list(dataset, answer, style)}\n\n{item}\nAnswer:"
    )


def few_shot_template(dataset: Dataset, style: Style) -> str:
    subject, target = dataset.subject, dataset.target
    example = f"{subject}: {{{{ example.text }}}}\n{target.capitalize()}: {{{{ example.label }}}}\n\n"
    return (
        f"Choose the {target} that best fits the last {subject.lower()}. Reply with the {target} only.\n\n"
        f"Options:\n{_list(dataset, 'text', style)}\n\n"
        f"{{% for example in examples %}}{example}{{% endfor %}}{_item(dataset)}\n{target.capitalize()}:"
    )
