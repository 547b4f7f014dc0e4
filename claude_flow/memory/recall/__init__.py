"""What a task brings back from the memory, and how the model is shown it."""
