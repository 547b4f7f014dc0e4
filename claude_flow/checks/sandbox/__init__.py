"""Confining a command that runs a model's code."""
