"""One file a question. Each joins data, a design, a model and a run."""
