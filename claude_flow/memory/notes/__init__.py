"""Notes, which any agent can write and every agent can find."""
