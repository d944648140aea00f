"""Self-contained HTML reports, their charts, and pictures of what a model saw."""
