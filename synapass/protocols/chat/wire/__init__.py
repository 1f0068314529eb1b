"""Chat as a provider speaks it, for clients that speak something else."""

from synapass.core.conversation import Conversation
from synapass.core.events import Answer
from synapass.protocols.base import Body, Leg
from synapass.protocols.chat.dialect import GENERIC, Dialect
from synapass.protocols.chat.wire.answer import ChatEventReader, decode_answer
from synapass.protocols.chat.wire.request import encode_request
from synapass.protocols.codecs import EventReader, WireCodec


class ChatWireCodec(WireCodec):
    def __init__(self, dialect: Dialect = GENERIC) -> None:
        self.dialect = dialect

    def encode_request(self, conversation: Conversation, leg: Leg) -> Body:
        return encode_request(conversation, self.dialect.for_model(leg.lane.known_as), leg)

    def decode_answer(self, body: bytes, leg: Leg) -> Answer:
        return decode_answer(body, leg)

    def event_reader(self, leg: Leg) -> EventReader:
        return ChatEventReader(leg)
