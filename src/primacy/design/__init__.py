"""Orders, the plan of trials, and prompts."""
