"""A simulated host, which speaks just enough WebSocket and HTTP/2 to hold a tunnel and report its sessions."""

import asyncio
import contextlib
import json
import random
import ssl
import struct
import time
import uuid
from dataclasses import dataclass

SESSIONS = 200
TEXT, BINARY = 1, 2
DATA, HEADERS, SETTINGS, PING = 0, 1, 4, 6
ACK, END_HEADERS = 1, 4
PREFACE_BYTES, MAX_FRAME_SIZE = 24, 5
STATUS_200 = b"\x88"


@dataclass
class Socket:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @staticmethod
    async def open(port: int, tls: ssl.SSLContext, path: str, token: str) -> "Socket":
        socket = Socket(*await asyncio.open_connection("127.0.0.1", port, ssl=tls))
        socket.writer.write(
            f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n".encode()
        )
        head = await socket.reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 101"):
            socket.writer.close()
            raise ConnectionError(head)
        return socket

    def send(self, kind: int, payload: bytes) -> None:
        """Its mask is zero, which costs the hub as much as any other."""
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0x80 | 126, size)
        self.writer.write(bytes([0x80 | kind]) + length + bytes(4) + payload)

    async def receive(self, kind: int) -> bytes:
        while True:
            first, size = await self.reader.readexactly(2)
            if size >= 126:
                size = int.from_bytes(await self.reader.readexactly(2 if size == 126 else 8))
            payload = await self.reader.readexactly(size)
            if first & 15 == kind:
                return payload
            if first & 15 == 9:
                self.send(10, payload)


def report(session: str, number: int) -> bytes:
    at = time.time_ns() // 1_000_000 - random.randrange(10**9)
    summary: dict[str, object] = {
        "sessionId": session,
        "agent": "claude",
        "cwd": "/home/somebody/projects/example",
        "title": f"Make the flaky test of module {number} pass, and say why it failed",
        "state": "waiting" if random.randrange(1000) == 0 else "asleep",
        "archived": False,
        "createdAt": at,
        "updatedAt": at,
        "pendingPrompts": 0,
        "openRequests": 0,
        "participants": [],
        "readers": 0,
    }
    return json.dumps({"session": summary}, separators=(",", ":")).encode() + b"\n"


class Host:
    def __init__(self, credential: str) -> None:
        self.credential = credential
        self.sessions = b"".join(report(str(uuid.uuid4()), number) for number in range(SESSIONS - 1))
        #: The id of the session that it reports last. Once the hub lists that, it has read all the others.
        self.last = "first"

    async def dial(self, port: int, tls: ssl.SSLContext) -> None:
        """For ever, with a daemon's pauses."""
        failures = 0
        while True:
            began = time.monotonic()
            with contextlib.suppress(OSError, EOFError):
                socket = await asyncio.wait_for(Socket.open(port, tls, "/acpd/tunnel", self.credential), 10)
                with contextlib.closing(socket.writer), contextlib.suppress(OSError, EOFError):
                    await self.serve(socket)
                if time.monotonic() - began > 1:
                    failures, began = 0, time.monotonic()
            pause = min(0.1 * 2**failures, 15) * random.uniform(0.5, 1)
            await asyncio.sleep(began + pause - time.monotonic())
            failures += 1

    async def serve(self, socket: Socket) -> None:
        def send(kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
            socket.send(BINARY, len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload)

        send(SETTINGS, 0, 0)
        unread, frame_bytes = (await socket.receive(BINARY))[PREFACE_BYTES:], 16384
        while True:
            while len(unread) < (end := 9 + int.from_bytes(unread[:3])):
                unread += await socket.receive(BINARY)
            (kind, flags, stream), payload, unread = struct.unpack(">BBI", unread[3:9]), unread[9:end], unread[end:]
            if kind == SETTINGS:
                frame_bytes = dict(struct.iter_unpack(">HI", payload)).get(MAX_FRAME_SIZE, frame_bytes)
            if kind in (SETTINGS, PING) and not flags & ACK:
                send(kind, ACK, 0, payload if kind == PING else b"")
            elif kind == HEADERS:
                # The hub asks only for the reports, and all of them fit the stream's first window.
                send(HEADERS, END_HEADERS, stream, STATUS_200)
                body = self.sessions + report(self.last, 0) + b'"listed"\n'
                for start in range(0, len(body), frame_bytes):
                    send(DATA, 0, stream, body[start : start + frame_bytes])
