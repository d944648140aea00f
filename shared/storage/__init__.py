"""A site's private folder, its settings and safe writing."""
