"""What tells a model that has no Hub commit from any other, so that a run is never answered by other weights."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch

_MODEL_FILES = frozenset({".safetensors", ".json", ".model", ".txt", ".jinja", ".tiktoken", ".py"})
_NESTED_TEMPLATE = "additional_chat_templates/default.jinja"  # which transformers prefers to chat_template.jinja
_LIBRARIES = frozenset({"torch", "transformers", "accelerate"})  # whose own hooks change no answer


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
    own = {kind.__module__ for kind in type(module).__mro__}
    functions = (module.forward, *module._forward_pre_hooks.values(), *module._forward_hooks.values())
    sources = {str(getattr(function, "__module__", None)) for function in functions}
    return any(source.partition(".")[0] not in _LIBRARIES for source in sources - own)
