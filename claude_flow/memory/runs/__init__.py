"""The record of a run, with every verdict on it."""
