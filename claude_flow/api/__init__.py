"""The two executors and their streams: fronts over one run, and over a batch."""
