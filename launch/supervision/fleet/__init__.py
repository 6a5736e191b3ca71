"""One broker and its agents, as the launcher sees them. Nothing here waits for an agent."""
