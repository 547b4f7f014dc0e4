"""The database file: connections, transactions and format versions."""
