"""A small job for each command that calls a service, and a service that answers them all."""

import hashlib
import json
import re
from pathlib import Path

from choosers import TEMPLATE, rows
from commands import write_csv
from mock_server import MockServer, completion, error

TOKEN, SYSTEM = "zqtoken0123456789", "zqsystem"  # like every text that must stay private, they begin with zq
HOSTED = {
    "audit": "audit data.csv --template prompt.j2",
    "fix": "fix data.csv --template prompt.j2 --fixes vote-3",
    "depth": "depth questions.jsonl --lengths 3 --depths 3 --tactics echo",
    "summaries": "summaries data.csv --encoder {encoder} --articles 3 --limit 6",
    "probe": "probe copy --lengths 4 --limit 4",
    "study": "study study.yaml",
}


class Service(MockServer):
    """It answers every command's prompts, under the name `served`, and refuses its key after `lasts` calls."""

    served, lasts, slot = "m-v1", 10**9, None

    def __init__(self):
        super().__init__(self._answer, check=self._check)

    def _check(self, received):
        return error(401, "no") if len(self.requests) > self.lasts else None

    def _answer(self, prompt):
        if prompt.startswith("Pick: "):
            options = prompt.splitlines()[0].removeprefix("Pick: ").split("|")
            text = f"zqreply. The answer is: {min(options) if self.slot is None else options[self.slot]}"
        else:
            text = "".join(re.findall(r"R\d+x", prompt)[:1]) or ("zqreply was said." if "zqitem" in prompt else "1")
        response = completion(text)
        response.body["model"] = self.served
        return response

    def respond(self, received):
        received.path = received.path.removeprefix(f"/{TOKEN}")
        return super().respond(received)

    @property
    def url(self):
        return f"{self.anthropic_url}/{TOKEN}/v1"


def write_inputs(service):
    write_csv("data.csv", [row | {"text": f"zqitem {row['text']}"} for row in rows(24)])
    passages = [f"zqitem town {n} lies on the river R{n}x." for n in range(12)]
    questions = [{"question": f"zqitem {n}?", "answers": [f"R{n}x"], "passages": passages[n : n + 3]} for n in range(8)]
    log = [{"item": n // 2, "order": "a|b" if n % 2 else "b|a", "choice": "a", "text": "zqitem"} for n in range(8)]
    write_csv("log.csv", log)
    model = {"model": "openai:m", "base_url": service.url, "system": SYSTEM, "concurrency": 1}
    files = {
        "questions.jsonl": "\n".join(map(json.dumps, questions)),
        "prompt.j2": TEMPLATE,
        "study.yaml": json.dumps({"models": [model], "data": ["data.csv"], "settings": {"template": "prompt.j2"}}),
        "recipe.yaml": "preset: smoke",
        "corpus.txt": "Some words. " * 200,
        "near.py": "def near(query, key):\n    return query - key < 2\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)


def arguments(name, service, encoder):
    words = [word.format(encoder=encoder) for word in HOSTED[name].split()]
    model = ["--model", "openai:m", "--base-url", service.url, "--system", SYSTEM, "--concurrency", "1"]
    return words if name == "study" else words + model


def digest(prompt):
    return hashlib.sha256(prompt.encode()).hexdigest()[:12]
