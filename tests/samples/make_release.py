"""Have a release write one run in each stored format: `python tests/samples/make_release.py FOLDER`.

Put that release's source and this project's `tests` on PYTHONPATH. The folder gets the inputs too, models included.
"""

import json
import os
import sys
from contextlib import chdir
from pathlib import Path

from choosers import TEMPLATE, rows
from commands import KEY, write_csv
from pinned.jobs import JOBS, command
from scenarios import Service
from tiny_models import CHAT, tiny, tiny_encoder

os.environ["OPENAI_API_KEY"] = KEY
(folder := Path(sys.argv[1])).mkdir()
with chdir(folder), Service() as service:
    for part in tiny(chat=CHAT, hidden_size=16, intermediate_size=16):
        part.save_pretrained("model")
    tiny_encoder(Path("encoder"))
    write_csv("data.csv", [row | {"text": f"zqitem {row['text']}"} for row in rows(24)])
    log = [{"item": n // 2, "order": "a|b" if n % 2 else "b|a", "choice": "ab"[n % 3 == 0]} for n in range(40)]
    write_csv("log.csv", log)
    passages = [f"Town {n} lies on the river R{n}x." for n in range(12)]
    questions = [{"question": f"Town {n}?", "answers": [f"R{n}x"], "passages": passages[n : n + 3]} for n in range(6)]
    pairs = [{"question": f"Say {n}.", "a": str(n), "b": str(n + 1)} for n in range(8)]
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    Path("prompt.j2").write_text(TEMPLATE)
    Path("study.yaml").write_text(
        'models: [model]\ndata: [data.csv]\nedits: [none, "window:size=8"]\nsettings: {limit: 6}\n'
    )
    for name, line in JOBS.items():
        assert command(f"{line} --out runs/{name}", url=f"{service.anthropic_url}/v1")[0] == 0, name
    for name in ("fix-hosted", "fix-local"):
        hosted = f"--base-url {service.anthropic_url}/v1" * (name == "fix-hosted")
        assert command(f"predict data.csv --fix runs/{name} {hosted} --out {name}.json")[0] == 0
    for path in [*Path().rglob("*.html"), *Path().rglob(".lock")]:
        path.unlink()
    saved = Path("runs/fix-local/fix.json")  # it names its model by the whole path
    saved.write_text(saved.read_text().replace(str(Path("model").resolve()), "model"))
