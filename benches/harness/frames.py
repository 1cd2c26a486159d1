"""As much of HTTP/2 as it takes to stall, which no library does on request."""

import struct

DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 8, 9
END_STREAM = ACK = 1
END_HEADERS = INITIAL_WINDOW_SIZE = 4
CANCEL = 8
MAX_FRAME = 16_384
MAGIC = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def data(stream: int, length: int) -> bytes:
    sizes = (min(MAX_FRAME, length - start) for start in range(0, length, MAX_FRAME))
    return b"".join(frame(DATA, 0, stream, bytes(size)) for size in sizes)


def field(name: str, value: str) -> bytes:
    """A literal that is not indexed (RFC 7541, 6.2.2)."""
    return b"\0" + b"".join(length(len(text)) + text.encode() for text in (name, value))


def length(number: int) -> bytes:
    if number < 127:
        return bytes([number])
    number, encoded = number - 127, [127]
    while number >= 128:
        encoded.append(number % 128 + 128)
        number //= 128
    return bytes([*encoded, number])


def request(stream: int, path: str, *, has_body: bool = False) -> bytes:
    head = {":method": "POST" if has_body else "GET", ":scheme": "http", ":authority": "api"}
    block = b"".join(field(*line) for line in (head | {":path": path}).items())
    return frame(HEADERS, END_HEADERS | (0 if has_body else END_STREAM), stream, block)


PREFACE = MAGIC + frame(SETTINGS, 0, 0) + frame(SETTINGS, ACK, 0)
