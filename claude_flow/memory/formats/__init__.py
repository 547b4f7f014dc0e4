"""The stored formats, and the steps from each to the next.

Nothing here calls live code, so no later change can alter an old migration. Add, and never edit.
"""
