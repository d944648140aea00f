"""Scores, their intervals, and honest confidence. Numpy only, and no scans."""
