"""CP3Net's Table 4: focal loss against cross-entropy at the source. It shares Table 3's cells."""

from benchmarks.papers.methods import compare
from benchmarks.sites import SIX_TASKS

METHODS = ("cp3net-cross-entropy", "cp3net")

if __name__ == "__main__":
    compare(__doc__, METHODS, SIX_TASKS)
