#!/usr/bin/env python3
"""Prints what sessions take on the disk, while they are awake and once they are at rest.

bench/disk.py BINARIES TEXT...
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

CHUNKS_A_SECOND = 50


class Daemon:
    def __init__(self, binaries: Path, root: Path) -> None:
        self.root = root
        flags = ["--no-auth", "--port", "0", "--data-dir", str(root / "data"), "--max-sessions", "0"]
        flags += ["--max-body-bytes", "64000000", "--adopt-window-ms", "0"]
        command = [str(binaries / "acpd"), "serve", *flags, "--", str(binaries / "script-agent")]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(command, cwd=root, env={"HOME": str(root)}, stdout=pipe, stderr=nowhere)
        self.url = (self.process.stdout.readline().decode() if self.process.stdout else "").split()[-1]
        self.sessions: list[str] = []

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(self.url + path, data, {"content-type": "application/json"}, method=method)) as reply:
            return json.loads(reply.read() or "null")

    def begin(self) -> str:
        self.sessions.append(self.call("POST", "/session", {"sessionScope": "thread"})["sessionId"])
        return self.sessions[-1]

    def turn(self, session: str, script: str, *blocks: object) -> None:
        self.call("POST", f"/session/{session}/prompt", {"prompt": [*blocks, {"type": "text", "text": script}]})
        while self.call("GET", f"/session/{session}/pending-prompts")["pendingPrompts"]:
            time.sleep(0.05)

    def stored(self) -> int:
        return sum(path.stat().st_size for path in (self.root / "data/sessions").rglob("*") if path.is_file())


def prose(text: Path, daemon: Daemon) -> int:
    daemon.turn(daemon.begin(), f"recite {CHUNKS_A_SECOND} {text}")
    return text.stat().st_size


def commands(daemon: Daemon) -> int:
    for _ in range(600):
        daemon.turn(daemon.begin(), "commands")
    return 563_000


def output(daemon: Daemon) -> int:
    session, text = daemon.begin(), base64.b64encode(os.urandom(63_000)).decode()
    with (daemon.root / "updates").open("w") as file:
        for step in range(1, 2001):
            content = [{"type": "content", "content": {"type": "text", "text": text[: 42 * step]}}]
            update = {"sessionUpdate": "tool_call_update", "toolCallId": "build", "content": content}
            params = {"sessionId": session, "update": update}
            print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params}), file=file)
    daemon.turn(session, f"cat {daemon.root / 'updates'}")
    return len(text)


def image(daemon: Daemon) -> int:
    data = base64.b64encode(os.urandom(22_500_000)).decode()
    daemon.turn(daemon.begin(), "end", {"type": "image", "mimeType": "image/png", "data": data})
    return len(data)


def measure(binaries: Path, name: str, load: Callable[[Daemon], int]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon(binaries, Path(scratch))
        try:
            content, awake = load(daemon), daemon.stored()
            for session in daemon.sessions:
                daemon.call("DELETE", f"/session/{session}")
            time.sleep(60)
            return f"| {name} | {content:,} | {awake:,} | {daemon.stored():,} | {daemon.stored() / content:.2f} |"
        finally:
            daemon.process.terminate()
            daemon.process.wait()


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    binaries, *texts = (Path(argument).resolve() for argument in sys.argv[1:])
    loads: dict[str, Callable[[Daemon], int]] = {text.name: partial(prose, text) for text in texts}
    loads |= {"A list of commands, in 600 sessions": commands, "A growing output": output, "An image": image}
    print("| | One copy | Awake | At rest | Times one copy |\n|---|--:|--:|--:|--:|")
    with ThreadPoolExecutor(len(loads)) as pool:
        print(*pool.map(partial(measure, binaries), loads, loads.values()), sep="\n")


if __name__ == "__main__":
    main()
