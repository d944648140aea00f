"""The two-site demonstration, on synthetic scans."""
