"""From files to cases to pixels."""
