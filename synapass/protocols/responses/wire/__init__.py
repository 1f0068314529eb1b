"""The provider's half of a translation, for a lane that speaks only Responses.

Nothing is stored at the provider: each request holds the whole history.
"""

from synapass.core.conversation import Conversation
from synapass.core.events import Answer
from synapass.protocols.base import Body, Leg
from synapass.protocols.chat.dialect import OPENAI
from synapass.protocols.codecs import EventReader, WireCodec
from synapass.protocols.responses.wire.answer import decode_answer
from synapass.protocols.responses.wire.request import encode_request
from synapass.protocols.responses.wire.stream import ResponsesEventReader


class ResponsesWireCodec(WireCodec):
    def encode_request(self, conversation: Conversation, leg: Leg) -> Body:
        return encode_request(conversation, OPENAI.for_model(leg.lane.known_as), leg)

    def decode_answer(self, body: bytes, leg: Leg) -> Answer:
        return decode_answer(body, leg)

    def event_reader(self, leg: Leg) -> EventReader:
        return ResponsesEventReader(leg)
