"""A small data set, a template that is easy to read back, and choosers whose behaviour is known."""

import json

LABELS = ["refund", "refund status", "fund", "card lost", "card late", "other"]
TEMPLATE = "Pick: {{ options | join('|') }}\nText: {{ text }}\nAnswer:"


def rows(count, labels=LABELS):
    return [
        {"text": f"message {number}{' and more' * (number % 3)}", "label": labels[number % len(labels)]}
        for number in range(count)
    ]


def shown(prompt):
    return prompt.splitlines()[0].removeprefix("Pick: ").split("|")


def first(prompt):
    return shown(prompt)[0]


def right(prompt):
    return LABELS[int(prompt.splitlines()[1].split()[2]) % len(LABELS)]


def trials(folder):
    return [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
