"""The signed model file. Nothing here imports torch."""
