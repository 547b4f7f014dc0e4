"""Environment variables that several parts must agree on."""

SYNC_URL = "CLAUDE_FLOW_SYNC_URL"
