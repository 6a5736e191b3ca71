"""Traffic Junction, played by the roles of `agents/team`. Here are only its presets."""
