from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from shared.console import options
from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, say

app = new_app()


@app.command()
def predict(
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A source or adapted bundle. Default: the approved one."),
    ] = None,
    data: options.Data = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("predictions.csv"),
    hu_offset: options.HuOffset = None,
    device: options.Device = "auto",
) -> None:
    """Write one prediction for each case.

    Example: target-site predict --model adapted.pt --data scans
    """
    from target_site import prediction

    answers = prediction.predict(model, data, out, hu_offset=hu_offset, device=device).answers
    counts = Counter(answer.status for answer in answers)
    say(f"Wrote {out}: " + ", ".join(f"{counts[it]:,} {it}" for it in ("ok", "review", "failed")))
    reasons = Counter(answer.reason for answer in answers if answer.status == "review")
    if reasons:
        say("Review:\n" + listing([f"{count:,}: {why}" for why, count in reasons.most_common()]))
    if failed := [f"{it.case.id}: {it.reason}" for it in answers if it.status == "failed"]:
        say(f"Failed:\n{listing(failed)}")
        raise typer.Exit(SOME_CASES_FAILED)
