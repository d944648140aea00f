"""Parcels and receipts as the content of Flower messages. Readers raise `ValueError`."""

from flwr.app import ConfigRecord, Message, RecordDict

from shared.service.protocol import Offer, Parcel, Receipt


def pack_parcel(parcel: Parcel) -> RecordDict:
    record = ConfigRecord({"offer": parcel.offer.model_dump_json(), "data": parcel.data})
    if parcel.index is not None:
        record["index"] = parcel.index
    return RecordDict({"parcel": record})


def read_parcel(message: Message) -> Parcel:
    fields = _fields(message, "parcel")
    offer = Offer.model_validate_json(str(fields.get("offer")))
    return Parcel.model_validate(fields | {"offer": offer})


def pack_receipt(receipt: Receipt) -> RecordDict:
    return RecordDict({"receipt": ConfigRecord({"json": receipt.model_dump_json()})})


def read_receipt(message: Message) -> Receipt:
    return Receipt.model_validate_json(str(_fields(message, "receipt").get("json")))


def _fields(message: Message, name: str) -> dict[str, object]:
    return dict(message.content.config_records.get(name, {}))
