from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console import options
from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, say
from shared.errors import Refusal

if TYPE_CHECKING:
    from target_site.prediction import Predictions

app = new_app()


@app.command()
def predict(
    model: options.ModelFile = None,
    data: options.Data = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The predictions, CSV or XLSX.")
    ] = Path("predictions.csv"),
    report: options.Report = None,
    shareable_report: options.ShareableReport = None,
    dicom: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Write each study's result and heat map as DICOM."
        ),
    ] = None,
    send: Annotated[bool, typer.Option("--send", help="Store DICOM results in the PACS.")] = False,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="The PACS's DICOMweb address. Default: the settings'."
        ),
    ] = None,
    hu_offset: options.HuOffset = None,
    device: options.Device = "auto",
) -> None:
    """Write one prediction for each case.

    Example: target-site predict --model adapted.pt --data scans --report report.html
    """
    from target_site import prediction

    result = prediction.predict(
        model, data, out, dicom=dicom, send=send, url=url, hu_offset=hu_offset, device=device
    )
    _summarise(result, out)
    if report or shareable_report:
        from target_site.reports import prediction_report, write_report

        write_report(prediction_report(result), report, shareable_report)
    if result.delivery and (problems := result.delivery.problems):
        raise Refusal(
            f"Not every result was delivered:\n{listing(problems)}\n"
            "Run the command again: that makes no duplicate."
        )
    if any(it.status == "failed" for it in result.answers):
        raise typer.Exit(SOME_CASES_FAILED)


def _summarise(result: "Predictions", out: Path) -> None:
    from target_site.answers import calibration_note

    counts = Counter(it.status for it in result.answers)
    say(
        f"Wrote {out}: "
        + ", ".join(f"{counts[it]:,} {it}" for it in ("ok", "review", "failed"))
        + "."
    )
    if found := Counter(it.prediction for it in result.answers if it.prediction):
        say(f"Predicted: {', '.join(f'{count:,} {name}' for name, count in found.most_common())}.")
    say(calibration_note(result.model))
    if reasons := Counter(it.reason for it in result.answers if it.status == "review"):
        say("Review:\n" + listing([f"{count:,}: {why}" for why, count in reasons.most_common()]))
    if failed := [f"{it.case.id}: {it.reason}" for it in result.answers if it.status == "failed"]:
        say(f"Failed:\n{listing(failed)}")
    if delivery := result.delivery:
        stored = "" if delivery.stored is None else f" The PACS confirmed {delivery.stored:,}."
        say(f"Wrote {len(delivery.files):,} DICOM files to {delivery.folder}.{stored}")
        if delivery.without_study:
            say(f"Cases with no DICOM study to file a result in: {delivery.without_study:,}.")
