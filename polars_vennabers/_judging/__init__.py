"""How good predictions are, and what they allow one to promise."""
