"""The border task of the Explorer/Accumulator pairs."""
