#!/usr/bin/env python3
"""Backs up a busy daemon with the commands in docs/storage.md, and starts another on the copy. Needs sqlite3."""

import json
import os
import re
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

from harness import REPOSITORY, Daemon, check, eventually


def main() -> None:
    commands = (REPOSITORY / "docs/storage.md").read_text().split("## Backing up")[1].split("```sh\n")[1]
    with tempfile.TemporaryDirectory() as scratch, Daemon(root := Path(scratch), root / "data") as original:
        finished, busy = original.session(), original.session()
        original.prompt(finished, "echo kept")
        history = list(original.turn(finished))
        guest = json.load(original.open("POST", "/acpd/tokens", {"name": "guest", "role": "admin"}))["token"]
        original.prompt(busy, "flood 1000 64 ;; pace 100000 5000")
        original.prompt(busy, "echo queued")
        next(event for event in original.turn(busy) if "~999:" in json.dumps(event))

        places = {"DATA": str(root / "data"), "BACKUP": str(root / "copy")}
        subprocess.run(["sh", "-ec", commands.split("```")[0]], env=os.environ | places, check=True)

        with Daemon(root, root / "copy") as restored:
            listing = f"/workspace/{urllib.parse.quote(str((root / 'workspace').resolve()), safe='')}/sessions"
            rows = json.load(restored.open("GET", listing, token=guest))["sessions"]
            check({f"/session/{row['sessionId']}" for row in rows} == {finished, busy}, "sessions and tokens are back")
            check(list(restored.turn(finished)) == history, "history is back")
            events = list(restored.turn(busy))
            numbers = [int(number) for number in re.findall(r'"~(\d+):', json.dumps(events))]
            check(numbers == [*range(1000), *range(len(numbers) - 1000)], "a running turn is there up to the backup")
            check(events[-1]["type"] == "turn_error", "and is recorded as interrupted", events[-1])
            epochs = {d.open("GET", f"{busy}/events").getheader("x-qwen-event-epoch") for d in (original, restored)}
            check(len(epochs) == 2, "old cursors do not fit the copy")
            check(restored.prompt(busy, "echo restored").status == 202, "the session takes prompts")
            eventually("and runs them", lambda: restored.agent_received("echo restored") == 1)
            check(restored.agent_received("echo queued") == 0, "a prompt that was queued does not run from the copy")
            check(json.load(original.open("GET", f"{busy}/status"))["hasActivePrompt"], "the original works on")


if __name__ == "__main__":
    main()
