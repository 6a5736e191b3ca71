"""Acting with trained networks: scoring them, loading them, and starting from them."""
