"""The `claude-flow` command."""

import gc

# What imports make lives as long as the process. Left in the collector's sight, it is searched
# again and again on the way in and on the way out, which is a third of a short command's time.
gc.disable()
from claude_flow.cli.main import main  # noqa: E402

gc.freeze()
gc.enable()

if __name__ == "__main__":
    main()
