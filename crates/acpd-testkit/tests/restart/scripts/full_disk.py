#!/usr/bin/env python3
"""Fills the daemon's disk in mid-turn, kills the daemon, makes room, and checks that nothing was lost.

Usage: full_disk.py [tmpfs|ext4]. It mounts a 32 MiB file system in a private mount namespace, which takes root, and
ext4 takes a loop device too.
"""

import errno
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import BINARIES, Daemon, check, eventually

CHUNKS = 10_000


def fill(ballast: Path) -> None:
    with ballast.open("ab", buffering=0) as file:
        for size in (1 << 20, 1 << 10):
            try:
                while file.write(bytes(size)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


def run(root: Path, cleanup: ExitStack) -> None:
    daemon = cleanup.enter_context(Daemon(root, root / "disk/data"))
    streaming, hanging, unwanted, idle = (daemon.session() for _ in range(4))
    daemon.prompt(streaming, f"gate full ;; flood {CHUNKS} 400")
    daemon.prompt(hanging, "hang")
    eventually("both turns run", lambda: daemon.agent_received("session/prompt") == 2)

    ballast = root / "disk/ballast"
    fill(ballast)
    (root / "agent/gate-full").touch()
    refusal = daemon.prompt(idle, "echo " + "refused " * 100_000)
    words = refusal.read().decode()
    check(refusal.status >= 500 and "space" in words, "a new prompt is refused with the cause", words)
    check(daemon.open("GET", "/health").status == 200, "the daemon still answers")
    # A log has room in its last block, which these small commands use up.
    eventually("the log is full", lambda: daemon.open("POST", f"{hanging}/resume", {}).status == 503)
    refusal = daemon.open("POST", f"{hanging}/cancel", {})
    words = refusal.read().decode()
    check(refusal.status == 503 and "space" in words, "a cancel is refused with the cause", words)
    eventually("the cancel still reaches the agent", lambda: daemon.agent_received("session/cancel") == 1)
    check(daemon.remove(unwanted), "a session can be deleted")

    fill(ballast)
    daemon.process.kill()
    daemon.process.wait()
    daemon = cleanup.enter_context(Daemon(root, root / "disk/data"))
    listing = [str(BINARIES / "acpd"), "ls", "--data-dir", str(root / "disk/data")]
    listed = subprocess.run(listing, env=daemon.env, capture_output=True, check=False)
    check(listed.returncode == 0, "commands find a daemon that started on the full disk", listed.stderr)
    ballast.unlink()

    events = list(daemon.turn(streaming))
    check([event["id"] for event in events] == list(range(1, len(events) + 1)), "event ids have no gap")
    numbers = [int(number) for number in re.findall(r'"~(\d+):', json.dumps(events))]
    check(numbers == list(range(CHUNKS)), "every chunk arrives once and in order", len(numbers))
    check(events[-1]["data"].get("stopReason") == "end_turn", "the paused turn finishes", events[-1])
    end = list(daemon.turn(hanging))[-1]
    check(end["data"].get("stopReason") == "cancelled", "the cancelled turn ends", end)
    eventually("prompts are admitted again", lambda: daemon.prompt(idle, "echo admitted").status == 202)
    check("admitted" in json.dumps(list(daemon.turn(idle))), "the refused prompt never ran")
    check(daemon.open("POST", f"{unwanted}/load", {}).status == 404, "the deleted session stays deleted")


def mount(kind: str, root: Path) -> None:
    if kind == "tmpfs":
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", root / "disk"], check=True)
    else:
        subprocess.run([f"mkfs.{kind}", "-q", root / "image", "32M"], stdout=subprocess.DEVNULL, check=True)
        subprocess.run(["mount", "-o", "loop", root / "image", root / "disk"], check=True)


def main() -> None:
    if "FULL_DISK_NAMESPACE" not in os.environ:
        command = ["unshare", "--mount", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {"FULL_DISK_NAMESPACE": "1"})
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        root = Path(scratch)
        (root / "disk").mkdir()
        mount(sys.argv[1] if sys.argv[1:] else "tmpfs", root)
        cleanup.callback(lambda: subprocess.run(["umount", "--lazy", root / "disk"], check=True))
        run(root, cleanup)


if __name__ == "__main__":
    main()
