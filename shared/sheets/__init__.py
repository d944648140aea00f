"""Label sheets coming in, and result sheets going out."""
