"""From cases to pixels."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageOps

from shared.bundle.manifest import Preprocessing
from shared.imaging.cases import Case, Failure, Pixels
from shared.imaging.preprocessing import prepare

DECODER_VERSION = 0


def content_digest(case: Case) -> str:
    return hashlib.sha256(case.files[0].read_bytes()).hexdigest()


def load_cases(cases: Iterable[Case], preprocessing: Preprocessing) -> Iterator[Pixels | Failure]:
    for case in cases:
        try:
            with Image.open(case.files[0]) as image:
                grey = np.asarray(ImageOps.exif_transpose(image).convert("L"))
        except OSError:
            yield Failure("the file cannot be decoded")
        else:
            yield Pixels(prepare(grey, preprocessing)[None], (case.files[0].name,))
