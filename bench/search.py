#!/usr/bin/env python3
"""Times acpd's search beside ripgrep, and measures what its index costs.

The messages are the distinct paragraphs of the prose and code under CORPUS, and the queries are drawn from them.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import servers

SUFFIXES = {".txt", ".pod", ".md", ".rst", ".rs", ".go", ".py", ".c", ".h"}
SESSION_MESSAGES = 500
#: ripgrep gives each file to one thread.
TEXT_FILES = 16
#: The daemon closes its index after 10 to 20 s without work.
SETTLE_S = 25
WORD = re.compile(r"\b[A-Za-z]{3,}\b")


class Daemon:
    def __init__(self, acpd: Path, root: Path, port: int, pid: int) -> None:
        self.root, self.pid, self.acpd, self.port = root, pid, acpd, port

    def call(self, path: str, body: object) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", path, json.dumps(body), {"content-type": "application/json"})
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status < 300, answer
        return answer

    def command(self, *words: str) -> None:
        env = servers.environment(self.root) | {"ACPD_DATA_DIR": str(self.root / "data")}
        quiet, cwd = subprocess.DEVNULL, self.root / "workspace"
        subprocess.run([self.acpd, *words], env=env, cwd=cwd, check=True, stdout=quiet, stderr=quiet)

    def new_session(self) -> str:
        return str(self.call("/session", {"sessionScope": "thread"})["sessionId"])

    def prompt(self, session: str, script: str) -> None:
        self.call(f"/session/{session}/prompt", {"prompt": [{"type": "text", "text": script}]})

    def catch_up(self) -> None:
        while self.call("/acpd/search", {"query": ""})["indexing"]:
            pass

    def cpu_s(self) -> float:
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().rsplit(") ", 1)[1].split()[11:13])) / 100

    def mib(self, file: str, field: str) -> float:
        return int(Path(f"/proc/{self.pid}/{file}").read_text().split(f"\n{field}:")[1].split()[0]) / 1024


@contextlib.contextmanager
def running(options: argparse.Namespace, root: Path) -> Iterator[Daemon]:
    if not root.exists():
        servers.lay_out(root, 0)
    port = servers.free_port()
    with servers.running(servers.acpd(options.acpd, options.agent), root, port, {}) as process:
        yield Daemon(options.acpd, root, port, process.pid)
        process.terminate()
        process.wait()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def read_messages(corpus: Path, count: int) -> list[str]:
    files = sorted(path for path in corpus.rglob("*") if path.suffix in SUFFIXES and path.is_file())
    random.Random(1).shuffle(files)
    messages: dict[str, None] = {}
    for path in files:
        paragraphs = re.split(r"\n\s*\n", path.read_text(errors="replace").replace("\0", ""))
        messages.update((text, None) for text in paragraphs if 40 <= len(text) <= 8000)
        if len(messages) >= count:
            return list(messages)[:count]
    raise SystemExit(f"{corpus} has only {len(messages):,} distinct paragraphs")


def store(daemon: Daemon, messages: list[str]) -> str:
    """Has the agent say each one, and gives the last session."""
    script = daemon.root / "script"
    for first in range(0, len(messages), SESSION_MESSAGES):
        session = daemon.new_session()
        with script.open("w") as lines:
            for number, text in enumerate(messages[first : first + SESSION_MESSAGES]):
                content = {"type": "text", "text": text}
                update = {"sessionUpdate": "agent_message_chunk", "messageId": str(number), "content": content}
                params = {"sessionId": session, "update": update}
                print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params}), file=lines)
        daemon.command("prompt", "-s", session, f"cat {script}")
        daemon.command("close", session)
    return session


def draw_queries(messages: list[str], count: int, seed: int) -> dict[str, list[str]]:
    dice = random.Random(seed)

    def matches(pattern: str | re.Pattern[str], least: int = 1) -> list[str]:
        while len(found := re.findall(pattern, dice.choice(messages))) < least:
            pass
        return found

    vocabulary = sorted(
        {word.lower() for text in dice.sample(messages, len(messages) // 20) for word in WORD.findall(text)}
    )
    kinds: dict[str, Callable[[], str]] = {
        "A word, as often as it occurs": lambda: dice.choice(matches(WORD)),
        "A word from the vocabulary, so mostly rare": lambda: dice.choice(vocabulary),
        "Two words of one message": lambda: " ".join(dice.sample(matches(WORD, 2), 2)),
        "The first 3 to 5 letters of a word": lambda: dice.choice(matches(r"\b[A-Za-z]{6,}"))[: dice.randint(3, 5)],
        "A phrase of 2 to 4 words": lambda: f'"{dice.choice(matches(phrase(dice.randint(1, 3))))}"',
        "An identifier or a path": lambda: dice.choice(matches(r"\b[a-z]+(?:[_/][a-z]+|[A-Z][a-z]+)+\b")),
    }
    return {kind: [draw() for _ in range(count)] for kind, draw in kinds.items()}


def phrase(gaps: int) -> str:
    return rf"(?=\b([A-Za-z]+(?: [A-Za-z]+){{{gaps}}})\b)"


def ripgrep(query: str, text: Path) -> None:
    """It only counts the lines, and of two words it looks for the longer one first."""
    first, *second = [query.strip('"')] if query.startswith('"') else sorted(query.split(), key=len, reverse=True)
    if not second:
        subprocess.run(["rg", "-iFc", first, text], check=True, capture_output=True)
        return
    with subprocess.Popen(["rg", "-iFI", first, text], stdout=subprocess.PIPE) as lines:
        subprocess.run(["rg", "-iFc", *second], stdin=lines.stdout, check=True, capture_output=True)


def time_queries(options: argparse.Namespace, daemon: Daemon, messages: list[str], text: Path) -> None:
    def ask(query: str) -> None:
        found = daemon.call("/acpd/search", {"query": query})
        assert found["hits"] and not found["timedOut"], (query, found)

    def report(kind: str, times: list[list[float]]) -> None:
        own, command, theirs = (
            [1000 * statistics.quantiles(it, n=20)[at] for at in (9, 18)] for it in zip(*times, strict=True)
        )
        figures = [*own, command[1], *theirs, theirs[1] / own[1], theirs[1] / command[1]]
        print(f"| {kind} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)

    print("| Query | acpd p50, ms | p95 | Command p95 | ripgrep p50 | p95 | p95 ratio | For the command |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    every = []
    for kind, queries in draw_queries(messages, options.queries, options.seed).items():
        ways = (ask, partial(daemon.command, "search"), partial(ripgrep, text=text))
        times = [[seconds(partial(way, query)) for way in ways] for query in queries]
        if options.slowest:
            print(
                sorted(
                    ((round(1000 * it[0], 1), query) for it, query in zip(times, queries, strict=True)), reverse=True
                )[:8]
            )
        report(kind, times)
        every += times
    report("All", every)


def measure_search(options: argparse.Namespace, root: Path) -> None:
    messages = read_messages(options.corpus, options.messages)
    index, text = root / "data/search.sqlite", root / "text"
    if not text.exists():
        with running(options, root) as daemon:
            store(daemon, messages)
        text.mkdir()
        for number in range(TEXT_FILES):
            lines = (message.replace("\n", " ") + "\n" for message in messages[number::TEXT_FILES])
            (text / str(number)).write_text("".join(lines))
        index.unlink(missing_ok=True)
    with running(options, root) as daemon:
        took = seconds(daemon.catch_up)
        peak = daemon.mib("status", "VmHWM")
        print(f"Indexing took {took:.1f} s, {daemon.cpu_s():.1f} s of CPU and at most {peak:.0f} MiB.", flush=True)
    size = sum(file.stat().st_size for file in text.iterdir())
    print(
        f"{len(messages):,} messages have {size / 1e6:.0f} MB, and the index {index.stat().st_size / size:.2f} times that.\n"
    )
    with running(options, root) as daemon:
        daemon.catch_up()
        time_queries(options, daemon, messages, text)


def measure_deletion(options: argparse.Namespace, root: Path) -> None:
    with running(options, root) as daemon:
        session = store(daemon, ["A message that is to be forgotten."])
        daemon.catch_up()
        daemon.command("rm", "--yes", session)
        started = time.perf_counter()
    print(f"\nRewriting the index without a deleted session took {time.perf_counter() - started:.1f} s.")


def idle(daemon: Daemon) -> str:
    daemon.command("prompt", "echo hello")
    time.sleep(SETTLE_S)
    return f"{daemon.mib('smaps_rollup', 'Pss'):.1f} MiB PSS, {daemon.mib('status', 'RssAnon'):.1f} MiB allocated"


def paced(daemon: Daemon) -> str:
    """Each session has four turns of 10 s, with 50 chunks a second."""
    sessions = [daemon.new_session() for _ in range(200)]
    before = daemon.cpu_s()
    for _ in range(4):
        for session in sessions:
            daemon.prompt(session, "pace 500 50")
    daemon.command("wait", *sessions)
    time.sleep(SETTLE_S)
    return f"{daemon.cpu_s() - before:.2f} s of CPU"


def floods(daemon: Daemon) -> str:
    times, end = [], time.monotonic() + 30
    while time.monotonic() < end:
        times.append(seconds(partial(daemon.command, "prompt", "flood 50000 64")))
    return f"{50 / statistics.mean(times):.0f} k updates/s"


def measure_loads(options: argparse.Namespace, scratch: Path) -> None:
    print("\n| Load | With the index | Without |\n|---|--:|--:|")
    for load in (idle, paced, floods):
        figures = []
        for has_index in (True, False):
            servers.lay_out(scratch / "load", 0)
            if not has_index:
                # A daemon that cannot open its index reads no log for it.
                os.mkdir(scratch / "load/data/search.sqlite")
            with running(options, scratch / "load") as daemon:
                figures.append(load(daemon))
            shutil.rmtree(scratch / "load")
        print(f"| `{load.__name__}` | {' | '.join(figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, release = parser.add_argument, servers.HERE.parent / "target/release"
    add("corpus", type=Path, metavar="CORPUS")
    add("--acpd", type=Path, default=release / "acpd")
    add("--agent", type=Path, default=release / "script-agent")
    add("--messages", type=int, default=1_000_000)
    add("--queries", type=int, default=100, help="of each kind (default: %(default)s)")
    add("--seed", type=int, default=1, help="picks the queries")
    add("--slowest", action="store_true", help="also print the slowest queries")
    add("--parts", default="search,deletion,loads", help="default: %(default)s")
    add("--keep", type=Path, metavar="DIR", help="keep the sessions here, or use those that are")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"search": measure_search, "deletion": measure_deletion, "loads": measure_loads}
        for part in options.parts.split(","):
            parts[part](options, options.keep or Path(scratch) / "stored")


if __name__ == "__main__":
    main()
