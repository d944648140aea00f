"""Why a file is not accepted as a bundle."""

from shared.errors import Refusal


class BadBundle(Refusal):
    """The bytes are not those of a well-formed, correctly signed bundle."""


class Untrusted(Refusal):
    """The bundle may be sound, but this site does not accept it from its signer."""


class UnknownSigner(Untrusted):
    """The bundle names a key that is not among those given."""
