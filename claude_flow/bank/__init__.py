"""`ReasoningBank`, the one way to the lessons, rules and runs, and its two lesson backends."""
