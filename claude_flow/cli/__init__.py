"""The `claude-flow` command: a shell over the public API."""
