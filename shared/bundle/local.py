"""What the target learnt of a model from its own scans. It never leaves that site."""

from shared.schema import Record


class LocalFindings(Record):
    pass
