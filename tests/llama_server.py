"""Start llama.cpp's server on loopback, with a small chat model converted for it."""

import json
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from real_server import MODEL
from safetensors.torch import load_file

# SmolLM2's own template shows no tools, and so small a model calls one only after it has seen some calls.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call one of these tools:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% for topic in ["weather", "music", "news"] %}<|im_start|>user
I need help with {{ topic }}.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "{{ topic }}", "arguments": {}}
</tool_call><|im_end|>
{% endfor %}{% endif %}
{%- for message in messages if not (tools and message.role == "system") %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def convert(path, model=MODEL):
    """The server's builds come without llama.cpp's own converter."""
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors", "merges.txt"]))
    config, tokenizer = (json.loads((folder / name).read_text("utf-8")) for name in ("config.json", "tokenizer.json"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in range(len(vocabulary))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs, and not a head's halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), weights.astype("float16") if weights.ndim > 1 else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def llama_server(folder):
    """Yield the base URL once the model is loaded, and stop the server afterwards."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", convert(folder / "model.gguf"), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--jinja", "--chat-template", TEMPLATE, "--threads", "1", "--parallel", "1", "--ctx-size", "4096"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, (folder / "log").read_text()[-3000:]
                time.sleep(0.25)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
