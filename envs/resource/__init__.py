"""The resource game of Agent-0 and its collectors."""
