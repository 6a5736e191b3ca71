"""An agent's process and its run loop."""
