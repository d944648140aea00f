"""Synthetic chest CT studies from two unlike scanners. They show no real person."""

from shared.demo.phantoms.sites import Phantom, plan_site, write_site, write_slices

__all__ = ["Phantom", "plan_site", "write_site", "write_slices"]
