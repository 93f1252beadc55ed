"""A client without fixsafe, which takes a missing answer for a missing order."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import closing

from fixsafe.demo.stage import FILLING
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Field, Message, encode, render
from fixsafe.wire.timestamps import format_utc


class BlindClient:
    def __init__(self, port: int) -> None:
        self._port = port
        self._numbers: Iterator[int] = itertools.count(1)

    async def try_order(self, cl_ord_id: str) -> bool:
        """Log on and send the order. False if the link drops before any report."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        framer = Framer()
        with closing(writer):
            writer.write(self._encode("A", [(tags.ENCRYPT_METHOD, "0"), (tags.HEART_BT_INT, "30")]))
            writer.write(self._encode("D", _order_fields(cl_ord_id)))
            while data := await reader.read(4096):
                if any(isinstance(one, Message) and one.type == "8" for one in framer.feed(data)):
                    return True
        return False

    def _encode(self, msg_type: str, fields: list[Field]) -> bytes:
        header = [
            (tags.MSG_TYPE, msg_type),
            (tags.SENDER_COMP_ID, "CLIENT"),
            (tags.TARGET_COMP_ID, "VENUE"),
            (tags.MSG_SEQ_NUM, str(next(self._numbers))),
            (tags.SENDING_TIME, format_utc(time.time())),
        ]
        return encode("FIX.4.4", render(header + fields))


def _order_fields(cl_ord_id: str) -> list[Field]:
    return [
        (tags.CL_ORD_ID, cl_ord_id),
        (tags.SYMBOL, FILLING["symbol"]),
        (tags.SIDE, "1"),
        (tags.TRANSACT_TIME, format_utc(time.time())),
        (tags.ORDER_QTY, FILLING["qty"]),
        (tags.ORD_TYPE, "2"),
        (tags.PRICE, FILLING["price"]),
    ]
