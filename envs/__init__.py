"""The games' rules, batched in NumPy, and their standard interfaces."""

import gymnasium

gymnasium.register("agentctl/Border-v0", entry_point=f"{__name__}.border.env:BorderEnv")
