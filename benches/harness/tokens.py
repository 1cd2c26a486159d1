"""ES256 tokens by the ten thousand, with the standard library alone.

Each nonce is the last plus one, so a signature takes one addition on the curve. That gives the
private key away: it is for a key that lives for one run, and for nothing else.
"""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Mapping

from .stage import Stage

Point = tuple[int, int]

# The curve P-256.
PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
BASE = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)

ISSUER, AUDIENCE, KEY_ID = "https://auth.example.com/", "api", "bench"


class Issuer:
    def __init__(self) -> None:
        self.secret, self.nonce = (secrets.randbits(255) + 2 for _ in range(2))
        self.point = times_base(self.nonce)
        self.issued: dict[int, str] = {}

    def settings(self, stage: Stage) -> dict[str, str]:
        """A policy's `jwt`."""
        x, y = (encode(part.to_bytes(32, "big")) for part in times_base(self.secret))
        key = {"kty": "EC", "crv": "P-256", "alg": "ES256", "kid": KEY_ID, "x": x, "y": y}
        jwks = stage.folder.write("jwks.json", json.dumps({"keys": [key]}))
        return {"jwks": jwks, "issuer": ISSUER, "audience": AUDIENCE}

    def authorization(self, client: int) -> dict[str, str]:
        """The client's header, the same each time. One client in four has the plan `pro`."""
        if client not in self.issued:
            now, plan = int(time.time()), "free" if client % 4 else "pro"
            claims = {"iss": ISSUER, "aud": AUDIENCE, "iat": now, "exp": now + 86_400}
            self.issued[client] = self.sign(claims | {"sub": f"user-{client}", "plan": plan})
        return {"Authorization": f"Bearer {self.issued[client]}"}

    def sign(self, claims: Mapping[str, object]) -> str:
        parts = ({"alg": "ES256", "typ": "JWT", "kid": KEY_ID}, claims)
        text = ".".join(encode(json.dumps(part, separators=(",", ":")).encode()) for part in parts)
        self.nonce, self.point = self.nonce + 1, add(self.point, BASE)
        digest = int.from_bytes(hashlib.sha256(text.encode()).digest(), "big")
        r = self.point[0] % ORDER
        s = (digest + r * self.secret) * pow(self.nonce, -1, ORDER) % ORDER
        return f"{text}.{encode(r.to_bytes(32, 'big') + s.to_bytes(32, 'big'))}"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def add(a: Point, b: Point) -> Point:
    rise, run = (3 * a[0] ** 2 - 3, 2 * a[1]) if a == b else (b[1] - a[1], b[0] - a[0])
    slope = rise * pow(run, -1, PRIME)
    x = (slope**2 - a[0] - b[0]) % PRIME
    return x, (slope * (a[0] - x) - a[1]) % PRIME


def times_base(factor: int) -> Point:
    point = BASE
    for bit in f"{factor:b}"[1:]:
        point = add(point, point)
        if bit == "1":
            point = add(point, BASE)
    return point
