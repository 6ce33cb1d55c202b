"""A LoRA adapter's folder, merged into the model that it was trained on."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers

from primacy.errors import InputError, ModelError, require
from primacy.models.local.loading import Checkpoint, find, hash_folder, loading, stamps

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def is_adapter(name: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.expanduser(Path(name, CONFIG)))  # noqa: PTH111, PTH113 (never raise)


def _make_room(model: Any, saved: dict[str, torch.Tensor]) -> None:
    """An adapter that was trained with added tokens holds the whole of each layer that grew."""
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    names = [name for name, module in model.named_modules() if module in layers]
    endings = tuple(f".{name}{inner}.weight" for name in names for inner in ("", ".base_layer"))
    rows = {len(tensor) for key, tensor in saved.items() if key.endswith(endings)} - {len(layers[0].weight)}
    if rows:
        model.resize_token_embeddings(max(rows), mean_resizing=False)


def base_of(name: str, revision: str | None, remote_code: bool) -> tuple[str, str | None]:
    """The model that it was trained on, and that model's revision: the one given, or else the adapter's record."""
    folder = Path(name).expanduser()
    with loading(name):
        config = json.loads((folder / CONFIG).read_bytes())
        base, kind = config.get("base_model_name_or_path"), config.get("peft_type")
    if kind != "LORA":
        raise InputError(f"{name} is a {kind!s:.40} adapter, and only LoRA's are merged. Save the merged model.")
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{name} has no {WEIGHTS}. Save the adapter as safetensors, since a pickle can run code.")
    if not isinstance(base, str) or not base:
        raise InputError(f"{folder / CONFIG} names no base model. Set its base_model_name_or_path.")
    if remote_code:
        raise InputError(f"{name} would choose whose code --trust-remote-code runs. Save the merged model instead.")
    return base, revision or config.get("revision")


def find_adapted(
    name: str, *, revision: str | None, dtype: str | None, device: str | None, remote_code: bool
) -> Checkpoint:
    folder, peft = Path(name).expanduser(), require("peft", extra="lora", purpose="An adapter")
    base, revision = base_of(name, revision, remote_code)
    written, own = stamps(folder), hash_folder(folder)

    def merged(model: Any) -> Any:
        with loading(name):
            given = peft.load_peft_weights(str(folder), device="cpu")
            _make_room(model, given)
            adapted = peft.PeftModel.from_pretrained(model, folder)
            wanted = set(peft.get_peft_model_state_dict(adapted, save_embedding_layers=False))
        if stamps(folder) != written:
            raise ModelError(f"The files in {name} changed while it was being opened. Run again once they are written.")
        if missing := sorted(wanted - given.keys()):  # peft only warns, and the base model would answer in its name
            raise ModelError(f"{name} has no weights for {missing[0]}, so it does not fit {base:.200}.")
        head, inputs = model.get_output_embeddings(), model.get_input_embeddings()
        if hasattr(head, "lora_A") or hasattr(inputs, "lora_A"):  # if they are tied, merging one would change both
            layer = getattr(head, "base_layer", head)
            layer.weight = torch.nn.Parameter(layer.weight.detach().clone())
        return adapted.merge_and_unload().eval()

    found = find(base, revision=revision, dtype=dtype, device=device, remote_code=False, adapt=merged)
    if (folder / "tokenizer_config.json").is_file():
        with loading(name):
            found = replace(
                found, tokenizer=transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            )
    return replace(found, name=folder.resolve().name, revision=f"{own} on {found.revision}")
