"""The ClientApp: stores a piece and answers with a receipt. It opens no scan and no bundle."""

from contextlib import suppress

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from shared.service.envelope import pack_receipt, read_parcel
from shared.service.protocol import Receipt, Status
from shared.storage.files import write_file
from shared.storage.home import Home
from target_site.service.inbox import Inbox


def client_app(home: Home) -> ClientApp:
    app, inbox = ClientApp(), Inbox(home)

    @app.query()
    def answer(message: Message, _: Context) -> Message:
        identity = None
        try:
            parcel = read_parcel(message)
            identity = parcel.offer.identity
            status = inbox.take(parcel)
            if parcel.data or not status.wants_pieces:
                inbox.trouble_file.unlink(missing_ok=True)
        except Exception as error:
            with suppress(OSError):
                write_file(inbox.trouble_file, _describe(error))
            status = Status.FAILED
        return Message(pack_receipt(Receipt(identity=identity, status=status)), reply_to=message)

    return app


def _describe(error: Exception) -> str:
    if isinstance(error, ValueError):
        return "The source sent a message that this version of cp3net does not understand."
    return f"A piece of a model could not be stored: {error}"
