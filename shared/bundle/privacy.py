"""What the signer claims of the model's privacy."""

from shared.schema import Record


class Privacy(Record):
    pass
