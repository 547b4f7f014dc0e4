"""The judge of an attempt: the caller's checks, and the sandbox that their commands run in."""
