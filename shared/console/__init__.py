"""What every command shares: its frame, options, progress and messages."""
