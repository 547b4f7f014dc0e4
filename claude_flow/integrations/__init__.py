"""Other coding agents: putting our hooks in their settings, and answering those hooks."""
