"""A daemon in front of the scripted agent, for the checks that need more than Rust.

$ACPD_BIN_DIR (by default target/debug) holds acpd and script-agent.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self

REPOSITORY = Path(__file__).resolve().parents[5]
BINARIES = Path(os.environ.get("ACPD_BIN_DIR", REPOSITORY / "target/debug")).resolve()
TOKEN = "storage-test-0123456789abcdef"
PATIENCE = 60


def check(holds: bool, promise: str, seen: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {promise}: {str(seen)[:500]}")
    print(f"ok: {promise}")


def eventually(promise: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not (held := holds()) and time.monotonic() < deadline:
        time.sleep(0.02)
    check(held, promise)


class Daemon:
    def __init__(self, root: Path, data: Path) -> None:
        self.root = root
        for name in ("workspace", "agent"):
            (root / name).mkdir(exist_ok=True)
        self.env = {"HOME": str(root), "PATH": "/usr/bin:/bin", "ACPD_TOKEN": TOKEN}
        flags = ["--port", "0", "--data-dir", str(data), "--adopt-window-ms", "60000"]
        command = [str(BINARIES / "acpd"), "serve", *flags, "--", str(BINARIES / "script-agent"), str(root / "agent")]
        self.process = subprocess.Popen(command, cwd=root / "workspace", env=self.env, stdout=subprocess.PIPE)
        ready = self.process.stdout.readline().decode() if self.process.stdout else ""
        check(ready.startswith("acpd listening on"), "the daemon starts")
        self.address = ready.split("://")[1].strip()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def open(self, method: str, path: str, body: object = None, token: str = TOKEN) -> HTTPResponse:
        connection = HTTPConnection(self.address, timeout=PATIENCE)
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json", "last-event-id": "0"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()

    def session(self) -> str:
        return f"/session/{json.load(self.open('POST', '/session', {'sessionScope': 'thread'}))['sessionId']}"

    def prompt(self, session: str, script: str) -> HTTPResponse:
        return self.open("POST", f"{session}/prompt", {"prompt": [{"type": "text", "text": script}]})

    def turn(self, session: str) -> Iterator[dict[str, Any]]:
        """The session's numbered events, up to the end of its first turn."""
        for line in self.open("GET", f"{session}/events"):
            if line.startswith(b"data: ") and "id" in (event := json.loads(line[6:])):
                yield event
                if event["type"] in ("turn_complete", "turn_error"):
                    return

    def remove(self, session: str) -> bool:
        command = [str(BINARIES / "acpd"), "rm", session.removeprefix("/session/"), "--url", f"http://{self.address}"]
        return subprocess.run(command, env=self.env, stdout=subprocess.DEVNULL, check=False).returncode == 0

    def agent_received(self, method: str) -> int:
        return (self.root / "agent/journal").read_text().count(f'"{method}"')
