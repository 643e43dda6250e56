"""Close codes, and what a close frame carries (RFC 6455 5.5.1 and 7.4)."""

from .._errors import invalid_type, invalid_value

NORMAL = 1000
GOING_AWAY = 1001
NO_STATUS = 1005
ABNORMAL = 1006
INTERNAL_ERROR = 1011

_LONGEST_REASON = 123


class ProtocolError(ConnectionError):
    """The peer broke the protocol or the size limit, and is sent `close_code`."""

    def __init__(self, message: str, close_code: int = 1002, code: str = "") -> None:
        super().__init__(message)
        self.close_code = close_code
        """The code of the close frame that the peer is sent."""
        self.code = code
        """The name that npm's `ws` has for the error."""


def _may_be_sent(code: int) -> bool:
    return 1000 <= code <= 1003 or 1007 <= code <= 1014 or 3000 <= code <= 4999


def _shortened(reason: str) -> str:
    """Cut a reason, between characters, to what a close frame holds."""
    return reason.encode(errors="replace")[:_LONGEST_REASON].decode(errors="ignore")


def encode(code: int | None, reason: str = "", *, may_shorten: bool = False) -> bytes:
    """Check a code and a reason, and return the payload of their close frame."""
    if not isinstance(reason, str):
        raise invalid_type("reason", "a str", reason)
    if code is None and not reason:
        return b""
    if not isinstance(code, int):
        raise invalid_type("code", "an int", code)
    if not _may_be_sent(code):
        raise invalid_value("code", "1000 to 1003, 1007 to 1014 or 3000 to 4999", code)
    text = (_shortened(reason) if may_shorten else reason).encode()
    if len(text) > _LONGEST_REASON:
        raise invalid_value("the size of reason", f"at most {_LONGEST_REASON} bytes", len(text))
    return code.to_bytes(2) + text


def decode(payload: bytes) -> tuple[int, str]:
    """Return the code and the reason of the peer's close frame, or raise `ProtocolError`."""
    if not payload:
        return NO_STATUS, ""
    if len(payload) == 1:
        message = "a close frame holds half a code"
        raise ProtocolError(message, 1002, "WS_ERR_INVALID_CONTROL_PAYLOAD_LENGTH")
    code = int.from_bytes(payload[:2])
    if not _may_be_sent(code):
        raise ProtocolError(f"{code} is no close code", 1002, "WS_ERR_INVALID_CLOSE_CODE")
    try:
        return code, payload[2:].decode()
    except UnicodeDecodeError:
        raise ProtocolError("a reason is not valid UTF-8", 1007, "WS_ERR_INVALID_UTF8") from None
