"""All knowledge of the Node CLI: its arguments, replies, environment, install and adapter."""

TESTED_VERSION = "2.1.3"
