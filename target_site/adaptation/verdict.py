"""What `adapt` found, in plain words."""

from shared.bundle.local import LabelEstimate, LocalFindings, ScannerCheck
from target_site.adaptation.method import FEWEST_TO_ADAPT

_KEPT = "The source's model was kept as it is"
_OUTCOMES = {
    "too few scans": f"{_KEPT}: there are too few scans to adapt safely, which takes "
    f"{FEWEST_TO_ADAPT} that it fits.",
    "collapsed": f"{_KEPT}: adapting collapsed, and was undone.",
    "unfit": f"{_KEPT}: adapting without labels cannot mend a model that does not fit.",
}


def verdict(findings: LocalFindings) -> list[str]:
    lines = [_fit(scanner, len(findings.scanners) > 1) for scanner in findings.scanners]
    if not all(scanner.cleared for scanner in findings.scanners):
        lines.append(
            "Those cases will be marked review until local labels show otherwise: list the ones "
            "worth labelling with --to-label FILE, then adapt again with --labels FILE."
        )
    lines.append(_OUTCOMES.get(findings.outcome, f"Adapted with the {findings.recipe} recipe."))
    if findings.labels:
        lines.append(f"Fitted to local labels: {_estimate(findings.labels)}.")
    share = findings.changed / max(1, findings.cases)
    return [
        *lines,
        f"{findings.changed:,} of {findings.cases:,} predictions changed ({share:.1%}).",
    ]


def _fit(scanner: ScannerCheck, one_of_several: bool) -> str:
    where = "this site"
    if one_of_several:
        where = f"{scanner.name or 'the scans that name no scanner'} ({scanner.cases:,} cases)"
    if scanner.labels and (scanner.objection or not scanner.cleared):
        finding = "fits" if scanner.cleared else "is not shown to fit"
        return f"By local labels, the model {finding} {where}: {_estimate(scanner.labels)}."
    if scanner.objection:
        return f"The model does not seem to fit {where}: {scanner.objection}."
    return f"The model seems to fit {where}. Only labels can show how accurate it is."


def _estimate(labels: LabelEstimate) -> str:
    return (
        f"cross-validated balanced accuracy {labels.balanced_accuracy:.0%} (95% interval "
        f"{labels.low:.0%} to {labels.high:.0%}; {labels.cases} cases, {labels.patients} patients)"
    )
