"""CP3Net's Table 3: every method of adaptation, with one backbone, cut and budget.

The published schedule: --backbone resnet50 --whole --steps 20000
"""

from benchmarks.papers.baselines import BASELINES
from benchmarks.papers.methods import compare
from benchmarks.sites import CT_TASKS, SIX_TASKS

METHODS = ("source-only", *BASELINES, "shot", "cp3net", "default", "target-only")

if __name__ == "__main__":
    compare(__doc__, METHODS, SIX_TASKS + CT_TASKS)
