"""A `.gguf` file, run by llama.cpp. Prompts are framed, packed and searched as for any local model."""
