"""Answers beside labels that the model was not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shared.console.messages import listing
from shared.errors import Refusal
from shared.imaging.copies import merge_copies
from shared.intake import Labels, Scans, label, take_in
from shared.metrics.arrays import Flags, Floats, Integers
from shared.metrics.decisions import Wishes, decide_out_of_fold
from shared.metrics.intervals import Assessment, assess
from shared.storage.home import Home
from target_site.answers import Answer, answer, decided
from target_site.checks import SeenLabels, seen_labels
from target_site.model import Model


@dataclass(frozen=True)
class Labelled:
    """Readable cases, each with its true class."""

    classes: tuple[str, ...]
    answers: list[Answer]
    truth: Integers

    @cached_property
    def patients(self) -> list[str]:
        return [it.case.patient for it in self.answers]

    @cached_property
    def probabilities(self) -> Floats:
        return np.array([list(it.probabilities.values()) for it in self.answers])

    @cached_property
    def predicted(self) -> Integers:
        return np.array([self.classes.index(it.chosen) for it in self.answers])

    @cached_property
    def log_probabilities(self) -> Floats:
        return np.array([it.log_probabilities for it in self.answers])

    def where(self, kept: Flags | Sequence[bool]) -> "Labelled":
        rows = np.flatnonzero(kept)
        return Labelled(self.classes, [self.answers[row] for row in rows], self.truth[rows])

    def among(self, seen: SeenLabels) -> Flags:
        """Whether each case's patient was seen, under that name or by one of their scans."""
        digests, known = set(seen.digests), set(seen.patients)
        # A file's name stands in for an unknown patient, and may recur in another folder.
        patients = {
            it.case.patient
            for it in self.answers
            if it.digest in digests or (it.case.patient in known and it.case.patient != it.case.id)
        }
        return np.array([patient in patients for patient in self.patients], dtype=bool)

    def out_of_fold(self, wishes: Wishes) -> "Labelled":
        """As a calibration fitted to the other patients would answer."""
        found = decide_out_of_fold(self.log_probabilities, self.truth, self.patients, wishes)
        answers = [decided(it, self.classes, found, row) for row, it in enumerate(self.answers)]
        return Labelled(self.classes, answers, self.truth)

    def assess(self) -> Assessment:
        return assess(self.truth, self.probabilities, self.classes, self.patients, self.predicted)


@dataclass(frozen=True)
class LocalLabels:
    unseen: Labelled
    failed: list[tuple[Answer, str]]
    """Each with its label."""
    trained_on: int
    """Cases left out because `adapt --labels` saw their patients."""
    unlabelled: int
    problems: list[str]

    @property
    def left_out(self) -> list[str]:
        return [f"{it.case.id} failed: {it.reason}" for it, _ in self.failed] + self.problems


def local_labels(
    home: Home,
    model: Model,
    data: Scans,
    labels: Labels,
    columns: Sequence[str],
    mapping: Sequence[str],
    hu_offset: int | None,
    *,
    exact: bool = False,
) -> LocalLabels:
    classes, local = model.manifest.classes, model.manifest.local
    seen = seen_labels(home, model.bundle.identity)
    if local and local.labels and not seen.digests:
        raise Refusal(
            "This model was fitted to local labels, but this site's folder does not record which, "
            "so they cannot be left out. Run `target-site adapt --labels` here again."
        )
    intake = take_in(
        home, data, modality=model.manifest.preprocessing.modality, hu_offset=hu_offset
    )
    sheet = label(intake, labels, columns=columns, mapping=mapping, classes=classes)
    answers = answer(
        home, model, [case for case in sheet.cases if case.id in sheet.labels], exact=exact
    )
    merged = merge_copies([it.case for it in answers], [it.digest for it in answers])
    answers = [replace(it, case=case) for it, case in zip(answers, merged, strict=True)]
    failed = [(it, sheet.labels[it.case.id]) for it in answers if it.status == "failed"]
    read = [it for it in answers if it.status != "failed"]
    if not read:
        reasons = listing([f"{it.case.id}: {it.reason}" for it, _ in failed])
        raise Refusal(f"No labelled scan could be read:\n{reasons}\nExport them again.")
    every = Labelled(
        classes, read, np.array([classes.index(sheet.labels[it.case.id]) for it in read])
    )
    trained_on = every.among(seen)
    if trained_on.all():
        raise Refusal(
            "`adapt --labels` fitted this model to every one of these patients, so they can "
            "neither test nor calibrate it. Label other patients."
        )
    unlabelled = len(sheet.cases) - len(answers)
    return LocalLabels(
        every.where(~trained_on), failed, int(trained_on.sum()), unlabelled, sheet.problems
    )
