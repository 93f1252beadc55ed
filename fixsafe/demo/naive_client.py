"""A simplefix client without fixsafe, which takes a missing report for a missing order."""

import asyncio
import itertools
from contextlib import closing
from datetime import UTC, datetime

import simplefix

from fixsafe.keywords import OrderFields
from fixsafe.wire import tags


class NaiveClient:
    def __init__(self, port: int) -> None:
        self._port = port
        self._seq_nums = itertools.count(1)

    async def try_buy(self, cl_ord_id: str, order: OrderFields) -> simplefix.FixMessage | None:
        """Log on and send a limit order. Its first ExecutionReport, unless the link drops."""
        logon = self._message(simplefix.MSGTYPE_LOGON)
        logon.append_pair(tags.ENCRYPT_METHOD, simplefix.ENCRYPTMETHOD_NONE)
        logon.append_pair(tags.HEART_BT_INT, 30)
        new = self._message(simplefix.MSGTYPE_NEW_ORDER_SINGLE)
        new.append_pair(tags.CL_ORD_ID, cl_ord_id)
        new.append_pair(tags.SYMBOL, order["symbol"])
        new.append_pair(tags.SIDE, simplefix.SIDE_BUY)
        new.append_utc_timestamp(tags.TRANSACT_TIME, datetime.now(UTC))
        new.append_pair(tags.ORDER_QTY, order["qty"])
        new.append_pair(tags.ORD_TYPE, simplefix.ORDTYPE_LIMIT)
        new.append_pair(tags.PRICE, order["price"])

        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        parser = simplefix.FixParser()
        with closing(writer):
            writer.write(logon.encode() + new.encode())
            while data := await reader.read(4096):
                parser.append_buffer(data)
                while (reply := parser.get_message()) is not None:
                    if reply.message_type == simplefix.MSGTYPE_EXECUTION_REPORT:
                        return reply
        return None

    def _message(self, msg_type: bytes) -> simplefix.FixMessage:
        message = simplefix.FixMessage()
        message.append_pair(tags.BEGIN_STRING, "FIX.4.4")
        message.append_pair(tags.MSG_TYPE, msg_type)
        message.append_pair(tags.SENDER_COMP_ID, "CLIENT")
        message.append_pair(tags.TARGET_COMP_ID, "VENUE")
        message.append_pair(tags.MSG_SEQ_NUM, next(self._seq_nums))
        message.append_utc_timestamp(tags.SENDING_TIME, datetime.now(UTC))
        return message
