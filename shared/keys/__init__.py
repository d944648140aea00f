"""A site's signing keys, and the keys of others that it has pinned."""
