"""Why a file is not accepted as a bundle. No message quotes text from the file."""

from shared.errors import Refusal


class BadBundle(Refusal):
    """The bytes are not those of a well-formed, correctly signed bundle."""


class UnknownSigner(Refusal):
    """The bundle names a key that is not among those given."""
