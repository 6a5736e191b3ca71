"""An agent's attributes, saved as one graph of objects and restored exactly.

`agent_state.py` puts the parts together, and `docs/architecture.md` gives the reasons.
"""
