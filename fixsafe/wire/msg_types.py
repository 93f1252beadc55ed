"""The values of MsgType (35) that the session layer has to tell apart."""

from typing import Final

HEARTBEAT: Final = "0"
TEST_REQUEST: Final = "1"
RESEND_REQUEST: Final = "2"
REJECT: Final = "3"
SEQUENCE_RESET: Final = "4"
LOGOUT: Final = "5"
EXECUTION_REPORT: Final = "8"
ORDER_CANCEL_REJECT: Final = "9"
LOGON: Final = "A"
BUSINESS_MESSAGE_REJECT: Final = "j"

# Never resent, and never shown to the application.
SESSION_ONLY: Final = frozenset(
    {HEARTBEAT, TEST_REQUEST, RESEND_REQUEST, SEQUENCE_RESET, LOGOUT, LOGON}
)
ADMIN: Final = SESSION_ONLY | {REJECT}
# These tell of what has happened already.
REPORTS: Final = frozenset({EXECUTION_REPORT, ORDER_CANCEL_REJECT, BUSINESS_MESSAGE_REJECT, REJECT})
