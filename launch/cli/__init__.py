"""The `agentctl` command, and what it shows."""
