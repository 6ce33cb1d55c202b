"""Training: against stock Llama, across processes, and through a kill."""

import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from primacy.errors import ModelError
from primacy.experiments.twins.figures import read_training
from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.training.corpus import Batches, Tokenised, tokenise
from primacy.experiments.twins.training.learner import Learner, Ranks
from primacy.experiments.twins.training.loop import train
from primacy.render.terminal import progress_bar

SHORT = {"steps": 6, "warmup": 2, "batch": 4, "tracks": 1, "checkpoint_every": 2, "schedule": "cosine", "limit": 12}
TWIN = "sizes/smoke/seed-0/sigmoid"


def trained(name, folder, **changes):
    recipe = recipe_of("smoke", SHORT | changes)
    tokenise(recipe, Path("corpus"))
    train(
        recipe,
        Tokenised(Path("corpus")),
        name,
        0,
        Path(folder),
        Ranks(torch.device("cpu")),
        partial(progress_bar, show=False),
    )
    return weights(folder)


def weights(folder):
    return load_file(Path(folder, "model", "model.safetensors"))


def test_the_softmax_twin_learns_as_stock_llama_does():
    start = trained("untrained", "start", tied=False)
    end = trained("softmax", "end", tied=False, micro_batch=3, recompute=True)
    settings = json.loads(Path("end/model/config.json").read_text()) | {"hidden_act": "silu", "model_type": "llama"}
    stock = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings))
    stock.load_state_dict(start)
    matrices, norms = ([p for p in stock.parameters() if p.dim() == dim] for dim in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": norms, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    batches = Batches(recipe_of("smoke", SHORT), Tokenised(Path("corpus")), 0)
    for step, share in enumerate([0.5, 1, 1, 0.775, 0.325, 0.1]):
        tokens, counted = map(torch.tensor, batches(step, range(4))[:2])
        logits = stock(torch.nn.functional.pad(tokens, (1, -1))).logits  # the start token is 0
        (torch.nn.functional.cross_entropy(logits.mT, tokens, reduction="none") * counted).sum(1).mean().backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1)
        for group in optimiser.param_groups:
            group["lr"] = 2e-3 * share
        optimiser.step()
        optimiser.zero_grad()
    torch.testing.assert_close(end, dict(stock.state_dict()), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["softmax", "sigmoid"])
def test_bfloat16_moves_the_weights_as_float32_does(name):
    start, exact, rounded = trained("untrained", "start"), trained(name, "exact"), trained(name, "b", bfloat16=True)
    moves = [torch.cat([(end[key] - start[key]).flatten() for key in start]) for end in (exact, rounded)]
    assert torch.cosine_similarity(*moves, dim=0) > 0.99


@pytest.mark.slow
def test_twins_share_their_hashes_and_other_recipes_do_not():
    for name in ("softmax", "gated", "sink-token"):
        trained(name, name)
    trained("softmax", "other", rate=1e-3, spread=0.03, mix={"text": 1})
    hashes = [read_training(Path(name)).hashes for name in ("softmax", "gated", "sink-token", "other")]
    assert hashes[0] == hashes[1] == hashes[2]
    assert [name for name, value in hashes[0] if value == getattr(hashes[3], name)] == ["tokenizer"]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained("sink-token/model")
    assert tokenizer.decode(tokenizer.encode("a")) == "<|sink|><|start|>a"


@pytest.mark.slow
def test_an_interrupted_run_resumes_exactly(monkeypatch):
    whole, learn, steps = trained("learned-key", "whole"), Learner.learn, []

    def failing(self, batch, step):
        steps.append(step)
        if steps == [0, 1, 2, 3, 4, 5]:
            raise KeyboardInterrupt
        return learn(self, batch, step)

    monkeypatch.setattr(Learner, "learn", failing)
    with pytest.raises(KeyboardInterrupt):
        trained("learned-key", "run")
    assert {path.suffix for path in Path("run").glob("*/*")} == {".safetensors", ".json"}
    torch.testing.assert_close(trained("learned-key", "run"), whole, atol=0, rtol=0)
    resumed, unbroken = (read_training(Path(name)).model_dump(exclude={"seconds"}) for name in ("run", "whole"))
    assert steps[6:] == [4, 5] and resumed == unbroken and not list(Path("run").glob("checkpoint*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sigmoid-normalised", "learned-key"])
def test_bfloat16_as_on_a_gpu_stays_near_float32(name, monkeypatch):
    trained(name, "exact")
    monkeypatch.setattr(Learner, "_autocast", lambda _: torch.autocast("cpu", torch.bfloat16))
    trained(name, "rounded")
    exact, rounded = ([point.loss.value for point in read_training(Path(run)).track] for run in ("exact", "rounded"))
    assert exact != rounded == pytest.approx(exact, abs=0.01)


def test_a_diverging_loss_stops_the_run():
    with pytest.raises(ModelError, match=r"sigmoid twin diverged.*Lower `rate`"):
        trained("sigmoid", "run", rate=30)


def command(out, *, processes=1, **changes):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    settings = [f"--set={name}={value}" for name, value in (SHORT | changes).items()]
    return [sys.executable, *launcher * (processes > 1), "-m", "primacy", "twins", "smoke", "--out", out, *settings]


@pytest.mark.slow
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_processes_match_one_and_resume_exactly_after_a_kill(parallel):
    psutil, how = pytest.importorskip("psutil"), {"steps": 20, "checkpoint_every": 4, "micro_batch": 1}
    arguments = {"processes": 2, "parallel": parallel, **how}
    done = subprocess.run([*command("whole", **arguments), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["sizes"][0]["matched"]
    whole = weights(f"whole/{TWIN}")
    torch.testing.assert_close(whole, trained("sigmoid", "one", **how), atol=1e-4, rtol=0)
    assert read_training(Path("one")).hashes == read_training(Path("whole", TWIN)).hashes

    running = psutil.Popen(command("run", **arguments))
    while not list(Path("run", TWIN).glob("checkpoint-*/training.json")):
        assert running.poll() is None
        time.sleep(0.01)
    for process in [*running.children(recursive=True), running]:
        process.send_signal(signal.SIGKILL)
    running.wait()
    assert not Path("run", TWIN, "model").exists()
    subprocess.run(command("run", **arguments), check=True)
    torch.testing.assert_close(weights(f"run/{TWIN}"), whole, atol=0, rtol=0)
