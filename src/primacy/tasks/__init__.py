"""What is reordered, how it is shown, and how an answer is read."""
