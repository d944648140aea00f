"""How well the default recipe adapts, and what each of its parts is worth."""
