"""Start llama.cpp's server on loopback, with a small chat model converted for it."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from gguf_files import convert
from real_server import MODEL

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


@contextmanager
def llama_server(folder):
    """Yield the base URL once the model is loaded, and stop the server afterwards."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        "llama-server",
        "--model",
        convert(folder / "model.gguf", MODEL),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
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
