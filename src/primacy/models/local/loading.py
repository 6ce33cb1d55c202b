"""Find a model on the Hub, in a folder or in memory; tell it from any other; load its weights."""

import copy
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import transformers

from primacy.attention.function import NAME
from primacy.errors import InputError, ModelError, require
from primacy.models.local import published, twin
from primacy.models.local.int8 import quantise
from primacy.models.local.kernels import has_onednn

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "float64": torch.float64}
_ALIASES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "half": "float16"}
_T5 = frozenset({"t5", "mt5", "umt5", "longt5"})
_MODELS = "--model takes a Hub id, a model's folder, a .gguf file, openai:NAME or anthropic:NAME."

_MODEL_FILES = frozenset({".safetensors", ".json", ".model", ".txt", ".jinja", ".tiktoken", ".py"})
_NESTED_TEMPLATE = "additional_chat_templates/default.jinja"  # which transformers prefers to chat_template.jinja
_LIBRARIES = frozenset({"torch", "transformers", "accelerate"})  # whose own hooks change no answer


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    name: str
    revision: str  # the Hub's commit, or a hash of the weights and the tokenizer
    pinned: bool = True  # the revision covers all that decides its answers
    owned: bool = False  # the weights are loaded for us alone
    dtype: str
    config: Any
    tokenizer: Any
    weights: Callable[[], Any]  # loads the model once
    cautions: tuple[str, ...] = ()


def find(
    name: str,
    *,
    revision: str | None,
    dtype: str | None,
    device: str | None,
    remote_code: bool,
    adapt: Callable[[Any], Any] | None = None,
) -> Checkpoint:
    """`adapt` changes the weights once they are loaded, before any rounding to int8."""
    placement, source = placement_of(device), folder_or_id(name, _MODELS)
    with loading(name):
        hashed, resolved = stamps(Path(source)), revision_of(source, revision)
    commit = None if Path(source).is_dir() else resolved  # a branch could move before the weights are read
    config = find_config(name, revision=commit, remote_code=remote_code)
    where: dict[str, Any] = {"revision": commit, "trust_remote_code": remote_code}
    with loading(name):
        translated = published.is_published(_settings(source, commit))
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source, **where, **{"config": config} if translated else {}
        )
        if _sees(config) and not tokenizer.chat_template:
            tokenizer.chat_template = _processors_template(source, commit)
    chosen, cautions = _dtype(dtype, config, placement)

    @cache
    def weights() -> Any:
        auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        if _sees(config) and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            auto = transformers.AutoModelForImageTextToText
        spread = {} if placement == "cpu" else {"device_map": placement}
        how = {"dtype": _DTYPES.get(chosen, "auto"), "output_loading_info": True, **spread}
        with loading(name):
            if translated:
                state = published.twin_weights(source, commit, config)
                model, report = twin.TwinForCausalLM.from_pretrained(None, config=config, state_dict=state, **how)
            else:
                model, report = auto.from_pretrained(source, use_safetensors=True, **where, **how)
        if commit is None:  # weights stay mapped to their file, and copying over that would change them in mid-run
            for tensor in (*model.parameters(), *model.buffers()):
                tensor.data = tensor.data.clone()
        if stamps(Path(source)) != hashed:
            raise ModelError(f"The files in {name} changed while it was being opened. Run again once they are written.")
        if missing := sorted(report["missing_keys"]):
            raise ModelError(
                f"{name} has no weights for {missing[0]} and {len(missing) - 1} more, so it would answer at random. "
                "Give a checkpoint that was saved with its language-modelling head."
            )
        model = adapt(model) if adapt else model
        if chosen == "int8":
            quantise(model)
        return model

    return Checkpoint(
        name=Path(source).resolve().name if Path(source).is_dir() else name,
        revision=resolved,
        owned=True,
        dtype=chosen,
        config=config,
        tokenizer=tokenizer,
        weights=weights,
        cautions=cautions,
    )


def find_config(name: str, *, revision: str | None, remote_code: bool) -> Any:
    source = folder_or_id(name, _MODELS)
    twin.register()
    with loading(name):
        if published.is_published(settings := _settings(source, revision)):
            return published.twin_config(settings)
        config = transformers.AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=remote_code)
    _check_kind(name, config, remote_code)
    return config


def _settings(source: str, revision: str | None) -> published.Settings:
    settings: published.Settings = transformers.PreTrainedConfig.get_config_dict(source, revision=revision)[0]
    return settings


def adopt(model: Any, tokenizer: Any) -> Checkpoint:
    """A model or a pipeline that the caller loaded. It stays on its device and in its dtype."""
    if not isinstance(model, torch.nn.Module) and hasattr(model, "model"):
        model, tokenizer = model.model, tokenizer or model.tokenizer
    if hasattr(model, "get_base_model"):  # peft's wrapper, whose adapters lie in the model's own layers
        if model.active_peft_config.is_prompt_learning:
            raise InputError("This adapter adds tokens of its own to a prompt. Audit it through a function instead.")
        model = model.get_base_model()
    if tokenizer is None or not hasattr(tokenizer, "encode"):
        raise InputError("A loaded model needs its tokenizer: pass model=(model, tokenizer).")
    if not hasattr(model, "generate") or model.get_output_embeddings() is None:
        raise InputError("The model has no language-modelling head. Load it as a CausalLM or a Seq2SeqLM.")
    if model.config._attn_implementation == NAME:
        raise InputError("This model is inside `edited`, whose edits a run would not record. Give them as edit=.")
    if model.config.model_type in _T5 and model.dtype == torch.float16:
        raise InputError("T5 overflows in float16. Load it in float32 or bfloat16.")
    return Checkpoint(
        name=Path(model.name_or_path).name or type(model).__name__,
        revision=hash_loaded(model, tokenizer),
        pinned=is_pinned(model),
        dtype=str(model.dtype).removeprefix("torch."),
        config=model.config,
        tokenizer=tokenizer,
        weights=lambda: model,
    )


def untrained(checkpoint: Checkpoint, seed: int) -> Checkpoint:
    """The same architecture and tokenizer, with the weights that training would start from."""

    @cache
    def weights() -> Any:
        trained = checkpoint.weights()
        with torch.random.fork_rng(devices=[]), loading(checkpoint.name):
            torch.default_generator.manual_seed(seed % 2**63)
            model = type(trained)._from_config(copy.deepcopy(trained.config), dtype=trained.dtype).eval()
            if len(spread := getattr(trained, "hf_device_map", {})) > 1:
                return require("accelerate", extra="local", purpose="A spread model").dispatch_model(model, spread)
            return model.to(trained.device)

    return replace(checkpoint, revision=f"untrained, seed {seed}", weights=weights)


def folder_or_id(name: str, remedy: str) -> str:
    """What to load a model from."""
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (never raises)
    if os.path.isdir(folder):  # noqa: PTH112
        return str(folder)
    if os.path.exists(folder) or name.startswith((".", "/", "~")) or name.count("/") > 1:  # noqa: PTH110
        raise InputError(f"{name} is no folder. {remedy}")
    return name


def revision_of(source: str, revision: str | None) -> str:
    if Path(source).is_dir():
        return hash_folder(Path(source))
    return Path(transformers.utils.cached_file(source, "config.json", revision=revision)).parent.name


def check_placement(dtype: str | None, device: str | None) -> None:
    """Refuse a dtype or a device before there is a model to load."""
    _dtype(dtype, transformers.PreTrainedConfig(), placement_of(device))


def _processors_template(source: str, commit: str | None) -> str | None:
    """Older multimodal checkpoints keep it in a file that a tokenizer does not read."""
    find = partial(transformers.utils.cached_file, revision=commit, _raise_exceptions_for_missing_entries=False)
    path = find(source, "chat_template.json")
    return str(json.loads(Path(path).read_bytes())["chat_template"]) if path else None


def _sees(config: Any) -> bool:
    """A decoder that can also be shown pictures. Given none, it is its text model."""
    return not config.is_encoder_decoder and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _check_kind(name: str, config: Any, remote_code: bool) -> None:
    writes = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING if config.is_encoder_decoder else None
    known = type(config) in (writes or transformers.MODEL_FOR_CAUSAL_LM_MAPPING) or _sees(config)
    only_reads = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
    if (not known and not remote_code) or (only_reads and not getattr(config, "is_decoder", False)):
        raise InputError(
            f"{name} is a {config.model_type} model, which does not write text. Give a decoder such as Llama, or an "
            "encoder-decoder such as T5."
        )


def placement_of(device: str | None) -> str:
    """A device, or "auto" for all the GPUs, filled in turn."""
    if device in (None, "auto"):
        return "auto" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {device} cannot be used here: {_first_line(error)}. Try --device cpu.") from error
    return str(device)


def _dtype(asked: str | None, config: Any, placement: str) -> tuple[str, tuple[str, ...]]:
    saved = str(config.dtype or "float32").removeprefix("torch.")
    name = ("float32" if placement == "cpu" else saved) if asked in (None, "auto") else str(asked).lower()
    name = _ALIASES.get(name, name)
    if name not in (*_DTYPES, "int8"):
        raise InputError(f"--dtype must be one of {', '.join(_DTYPES)} or int8, not {asked!r}.")
    if name == "int8" and not (placement == "cpu" and has_onednn()):
        raise InputError(
            "--dtype int8 is for an x86 CPU. Add --device cpu there; elsewhere use bfloat16 or a .gguf file."
        )
    if name == "float16" and config.model_type in _T5:
        return "float32", ("T5 overflows in float16, so it was run in float32.",)
    return name, ()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Silence transformers' advice to model authors, and turn its many kinds of failure into one of ours."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except Exception as error:
        remedy = "Check the name, the connection and, for a gated model, your Hub login. Weights must be safetensors."
        if "trust_remote_code" in str(error):
            remedy = "It would run code from its repository: if you trust that, add --trust-remote-code."
        raise ModelError(f"Could not load {name}: {_first_line(error)}\n{remedy}") from error
    finally:
        logging.set_verbosity(verbosity)


def _first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


# What tells a model that has no Hub commit from any other, so that a run is never answered by other weights.


def _files(folder: Path) -> list[Path]:
    paths = [*sorted(folder.glob("*")), folder / _NESTED_TEMPLATE]
    return [path for path in paths if path.suffix in _MODEL_FILES and path.is_file()]


def hash_folder(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in _files(folder):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def stamps(folder: Path) -> dict[Path, tuple[int, int]]:
    """Enough to see that a folder's weights were written after they were hashed, without reading them again."""
    weights = (path for path in _files(folder) if path.suffix == ".safetensors")
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in weights}


def hash_loaded(model: Any, tokenizer: Any) -> str:
    digest = hashlib.sha256(model.config.to_json_string().encode())
    backend = getattr(tokenizer, "backend_tokenizer", None)
    vocabulary = (
        json.loads(backend.to_str()) | {"padding": None, "truncation": None} if backend else tokenizer.get_vocab()
    )
    digest.update(json.dumps([vocabulary, tokenizer.chat_template], sort_keys=True).encode())
    for tensor in model.state_dict().values():
        if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def is_pinned(model: Any) -> bool:
    """False where `hash_loaded` misses something: adapters that can be switched, offloaded weights, a caller's code."""
    if getattr(model, "peft_config", None) or any(weight.is_meta for weight in model.parameters()):
        return False
    return not any(map(_runs_callers_code, model.modules()))


def _runs_callers_code(module: torch.nn.Module) -> bool:
    """Whether it has a hook or a forward method that comes neither from a library nor with its class."""
    inherited = {kind.__module__ for kind in type(module).__mro__}
    functions = (module.forward, *module._forward_pre_hooks.values(), *module._forward_hooks.values())
    sources = {str(getattr(function, "__module__", None)) for function in functions}
    return any(source.partition(".")[0] not in _LIBRARIES for source in sources - inherited)
