"""Running agents. `loop` is the whole run; `blocking` and `asynchronous` are its two fronts."""
