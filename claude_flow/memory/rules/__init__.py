"""A rule: an instruction, and the checks that enforce it."""
