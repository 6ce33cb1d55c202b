"""One twin in training: its weights, spread over the processes, its loss and its optimiser."""

import datetime
import gc
import hashlib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from primacy.experiments.twins.figures import Cost
from primacy.experiments.twins.recipes import Recipe
from primacy.experiments.twins.training.corpus import TrainingBatch
from primacy.graphs.spec import parse_graph
from primacy.models.local.kernels import has_bfloat16
from primacy.models.local.twin import TwinConfig, TwinForCausalLM

PATIENCE = datetime.timedelta(days=7)  # the others wait while the first tokenises a corpus or audits a model

RATIO_WEIGHT = 0.03  # of a chunked twin's ratio loss (Hwang et al. 2025)

T = TypeVar("T")
Progress = Callable[[int, int], AbstractContextManager[Callable[[], None]]]

BETAS, CLIP = (0.9, 0.95), 1.0
_UNSHARED = ("idle_key", "head_gate", "router")  # weights that only one twin has

GPU_RATE = 0.4 * 989e12  # operations a second: 40% of an H100's dense bfloat16 peak
STATE_BYTES = 16  # a parameter: its value, its gradient and AdamW's two moments, in float32
LOGIT_BYTES = 10  # in bfloat16, in float32, and their gradient


@dataclass(frozen=True)
class Ranks:
    """The processes that train together: those that `torchrun` started, or this one alone."""

    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def total(self, *numbers: float) -> list[float]:
        """Each number summed over the processes, all of which wait here."""
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(sums)
        return sums.tolist()

    def wait(self) -> None:
        self.total(0)

    def release(self) -> None:
        """Wait until every process has given back the memory of models that are done with. FSDP's lie in cycles."""
        if self.device.type == "cuda" or self.count > 1:
            gc.collect()
            torch.cuda.empty_cache()
        self.wait()


@contextmanager
def process_group(device: str | None = None) -> Iterator[Ranks]:
    """Each process trains on its own GPU, if there are any."""
    count, chosen = int(os.environ.get("WORLD_SIZE", "1")), torch.device("cpu")
    if torch.cuda.is_available() and device != "cpu":
        named = device and count == 1 and device.startswith("cuda:")
        chosen = torch.device(device if named and device else f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(chosen)
    ours = count > 1 and not dist.is_initialized()
    if ours:
        dist.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Ranks(chosen, dist.get_rank() if count > 1 else 0, count)
    finally:
        if ours:
            dist.destroy_process_group()


def skeleton(recipe: Recipe, name: str, vocabulary: int) -> Any:
    """A twin on the meta device, where it takes no memory."""
    variant = recipe.variant(name)
    attention, share = variant.attention, recipe.rope_share if variant.rope_share is None else variant.rope_share
    window = recipe.context + (attention == "sink-token")
    config = TwinConfig(
        attention=attention,
        graph=variant.graph,
        graph_tables=parse_graph(variant.graph).tables(window) or None if variant.graph else None,
        chunk_length=variant.chunk_length,
        rope_share={"rope": 1.0, "p-rope": share, "none": 0.0}[variant.positions or recipe.positions],
        sigmoid_bias=-math.log(recipe.context) if attention == "sigmoid-biased" else 0.0,
        vocab_size=vocabulary,
        num_hidden_layers=recipe.layers,
        num_attention_heads=recipe.heads,
        num_key_value_heads=recipe.key_heads,
        hidden_size=recipe.width,
        intermediate_size=recipe.mlp,
        max_position_embeddings=window,
        tie_word_embeddings=recipe.tied,
        initializer_range=recipe.spread,
        bos_token_id=None,
        eos_token_id=None,
    )
    with torch.device("meta"):
        return TwinForCausalLM(config)


class Learner:
    def __init__(self, twin: Any, recipe: Recipe, lead: list[int], seed: int, ranks: Ranks) -> None:
        self._recipe, self._lead, self._ranks, self._root = recipe, lead, ranks, _Root(twin)
        self._sharded, on_gpu = ranks.count > 1 and recipe.parallel == "fsdp", ranks.device.type == "cuda"
        if self._sharded:
            self._shard(twin)
        else:
            twin.to_empty(device=ranks.device).tie_weights()
        if recipe.recompute:  # transformers has renamed this
            getattr(twin, "activation_checkpointing_enable", twin.gradient_checkpointing_enable)()
        self.weights: dict[str, Tensor] = {name: w for name, w in twin.named_parameters() if w.requires_grad}
        self.digest = self._initialise(seed)
        self._trained: nn.Module = self._root
        if ranks.count > 1 and not self._sharded:
            self._trained = DistributedDataParallel(self._root)
        groups = [
            {
                "params": [weight for weight in self.weights.values() if (weight.dim() > 1) == decays],
                "weight_decay": decay,
            }
            for decays, decay in ((True, recipe.decay), (False, 0.0))
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=BETAS, fused=on_gpu or not self._sharded)
        for weight in self.weights.values():  # as AdamW would at its first step, so that a checkpoint can fill them
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self._optimiser.state[weight] = {"step": torch.zeros((), device=ranks.device), **moments}

    def _shard(self, twin: Any) -> None:
        device = self._ranks.device
        precision = MixedPrecisionPolicy(torch.bfloat16, torch.float32) if device.type == "cuda" else None
        mesh = init_device_mesh(device.type, (self._ranks.count,))
        for module in (*twin.model.layers, self._root):
            fully_shard(module, mesh=mesh, mp_policy=precision or MixedPrecisionPolicy())
        self._root.to_empty(device=device)

    @torch.no_grad()
    def _initialise(self, seed: int) -> str:
        """Each weight is drawn from its own name, so twins start alike however they differ or are spread."""
        digest = hashlib.sha256()
        for name, weight in sorted(self.weights.items()):
            generator = torch.Generator().manual_seed(
                int(hashlib.sha256(f"{seed} {name}".encode()).hexdigest()[:15], 16)
            )
            whole = torch.ones(weight.shape)
            if "router" in name:
                whole = torch.eye(len(weight))
            elif weight.dim() > 1:
                whole.normal_(0, self._recipe.spread, generator=generator)
            if not any(part in name for part in _UNSHARED):
                digest.update(whole.numpy().data)
            if isinstance(weight, DTensor):
                whole = distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)
            weight.copy_(whole)
        return digest.hexdigest()

    def learn(self, batch: TrainingBatch, step: int) -> float:
        """One update. Returns this process's part of the batch's loss."""
        tokens, weights = (torch.from_numpy(part).to(self._ranks.device) for part in batch[:2])
        tokens = torch.cat([tokens.new_tensor(self._lead).expand(len(tokens), -1), tokens], 1)
        weights = nn.functional.pad(weights.float(), (len(self._lead), 0)) / self._recipe.batch
        size = self._recipe.micro_batch or len(tokens)
        prose = torch.from_numpy(batch.prose).to(tokens.device)
        parts, total = list(zip(tokens.split(size), weights.split(size), prose.split(size), strict=True)), 0.0
        self._root.train()
        for number, part in enumerate(parts, 1):
            waits = isinstance(self._trained, DistributedDataParallel) and number < len(parts)
            with self._trained.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with self._autocast():
                    loss = self._trained(lambda twin, part=part: self._loss(twin, *part))
                (loss * self._ranks.count).backward()  # the processes' gradients are averaged
            total += loss.item()
        nn.utils.clip_grad_norm_(self.weights.values(), CLIP)
        for group in self._optimiser.param_groups:
            group["lr"] = self._recipe.rate_at(step)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return total

    def _loss(self, twin: Any, tokens: Tensor, weights: Tensor, prose: Tensor) -> Tensor:
        return weighted_loss(twin, tokens, weights)

    @torch.no_grad()
    def use(self, work: Callable[[Any], T]) -> T:
        """Run the twin without learning. Every process must do the same."""
        self._root.eval()
        with self._autocast():
            result: T = self._root(work)
        if isinstance(self._root, FSDPModule):
            self._root.reshard()
        return result

    def state(self) -> dict[str, Tensor]:
        """The tensors of a checkpoint. Loading into them resumes, once `resume_at` has been called."""
        tensors = {name: weight.detach() for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            tensors |= {f"{name}.{key}": self._optimiser.state[weight][key] for key in ("exp_avg", "exp_avg_sq")}
        return tensors

    def resume_at(self, step: int) -> None:
        for state in self._optimiser.state.values():
            state["step"].fill_(step)

    def save(self, folder: Path, tokenizer: Any) -> None:
        """Every process must call this. The first gathers the weights, and writes them."""
        whole = {}
        for name, weight in self._root.twin.named_parameters():
            gathered = weight.full_tensor() if isinstance(weight, DTensor) else weight
            if self._ranks.first:
                whole[name] = gathered.detach().cpu()
        if self._ranks.first:
            config = self._root.twin.config
            config.bos_token_id, config.eos_token_id = tokenizer.bos_token_id, tokenizer.eos_token_id
            with torch.device("meta"):
                unsharded = TwinForCausalLM(config)
            unsharded.save_pretrained(folder, state_dict=whole)
            tokenizer.save_pretrained(folder)

    def _autocast(self) -> torch.autocast:
        kind = self._ranks.device.type
        return torch.autocast(
            kind, torch.bfloat16, enabled=kind == "cuda" or (self._recipe.bfloat16 and has_bfloat16())
        )


class _Root(nn.Module):
    """DDP and FSDP gather weights only for a call of the module that they wrap, so every use of a twin is one."""

    def __init__(self, twin: Any) -> None:
        super().__init__()
        self.twin = twin

    def forward(self, work: Callable[[Any], T]) -> T:
        return work(self.twin)


def weighted_loss(twin: Any, tokens: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the tokens' losses. Only the positions that count are projected to the vocabulary."""
    targets, flat_weights = tokens[:, 1:].flatten(), weights[:, 1:].flatten()
    counted, output = flat_weights.nonzero()[:, 0], twin.model(input_ids=tokens[:, :-1], use_cache=False)
    logits = twin.lm_head(output.last_hidden_state.flatten(0, 1).index_select(0, counted))
    loss: Tensor = _CrossEntropy.apply(logits, targets[counted, None], flat_weights[counted, None])  # type: ignore[no-untyped-call]
    if (ratios := getattr(output, "ratio_losses", None)) is not None:
        loss = loss + RATIO_WEIGHT * (ratios * weights.sum(1)).sum()
    return loss


class _CrossEntropy(torch.autograd.Function):
    """The gradient is made in the place of the log-probabilities, which saves two tensors as large as the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        logprobs = logits.log_softmax(-1, dtype=torch.float32)
        context.save_for_backward(logprobs, targets, weights)
        return -(logprobs.gather(1, targets) * weights).sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_loss: Tensor) -> tuple[Tensor, None, None]:
        logprobs, targets, weights = context.saved_tensors
        scale = weights * by_loss
        return logprobs.exp_().mul_(scale).scatter_add_(1, targets, -scale), None, None


def cost(recipe: Recipe) -> Cost:
    """What a recipe would take, from a model that is built on the meta device and so holds no weights."""
    twin = skeleton(recipe, recipe.twins[0], recipe.vocabulary)
    parameters, outer = twin.num_parameters(), twin.get_input_embeddings().weight.numel()
    layer = sum(weight.numel() for weight in twin.model.layers[0].parameters())
    tokens = recipe.context * min(recipe.micro_batch or recipe.batch, max(recipe.batch // recipe.gpus, 1))
    kept = 2 * (10 * recipe.width + 4 * recipe.mlp)  # bytes that a layer keeps of a token, in bfloat16
    activations = kept + 2 * recipe.width * recipe.layers if recipe.recompute else kept * recipe.layers
    weights = (STATE_BYTES + 2) * parameters
    if recipe.parallel == "fsdp":  # two layers and the embeddings are whole at a time, with their gradients
        weights = STATE_BYTES * parameters // recipe.gpus + 6 * 2 * (layer + outer)
    forward = 2 * (layer * recipe.layers + outer) + 2 * recipe.layers * recipe.width * recipe.context
    hours = (3 + recipe.recompute) * forward * recipe.tokens / GPU_RATE / 3600
    return Cost(
        name=recipe.name,
        parameters=parameters,
        tokens=recipe.tokens,
        gpus=recipe.gpus,
        gigabytes_a_gpu=(weights + tokens * (activations + LOGIT_BYTES * recipe.vocabulary)) / 1e9,
        gpu_hours_a_twin=hours,
        twins=len(recipe.twins) * recipe.seeds,
        gpu_hours=hours * len(recipe.twins) * recipe.seeds,
    )
