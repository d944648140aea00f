"""The whole of ResNet-50 with `--recipe paper`, from `train` through `adapt`."""

from functools import partial

from benchmarks.papers.product import transfer
from benchmarks.papers.results import Table, command
from benchmarks.sites import Task
from shared.compute.hardware import Hardware


def main() -> None:
    parser = command(__doc__)
    parser.add_argument("--task", type=Task.parse, default="xray/c:xray/b", metavar="FROM:TO")
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument(
        "--steps", type=int, nargs="+", default=[1000], help="of each stage; published: 20000"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    task, seed, hardware = options.task, options.seed, Hardware.choose(options.device)
    run = partial(transfer, task, options.sites, options.work, options.backbone, hardware)
    Table("whole", options).fill(
        (
            {"backbone": options.backbone, "steps": steps, **task._asdict(), "seed": seed},
            partial(run, recipe="paper", steps=steps, seed=seed),
        )
        for steps in options.steps
    )


if __name__ == "__main__":
    main()
