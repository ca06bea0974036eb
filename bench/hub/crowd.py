"""One replica on TLS with thousands of hosts: its memory, its list, and its restart."""

import asyncio
import contextlib
import http.client
import json
import re
import ssl
import time
from pathlib import Path
from statistics import median
from typing import Any

import servers
from relay import TOKEN, hub
from simulated import SESSIONS, TEXT, Host, Socket

PORT = 4172
#: Long enough for every host to reach its longest pause.
OUTAGE_S = 26
PATIENCE_S = 600


def join(count: int, tls: ssl.SSLContext) -> list[Host]:
    with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", PORT, context=tls)) as connection:

        def post(path: str, body: dict[str, str], headers: dict[str, str]) -> Any:
            connection.request("POST", path, json.dumps(body), headers | {"Content-Type": "application/json"})
            return json.load(connection.getresponse())

        admin = {"Authorization": f"Bearer {TOKEN}"}
        codes = (post("/acpd/invitations", {"name": f"host-{number}"}, admin)["code"] for number in range(count))
        credentials = [post("/acpd/join", {"code": code, "role": "operator"}, {})["credential"] for code in codes]
    return [Host(credential) for credential in credentials]


async def page(socket: Socket, **params: Any) -> tuple[Any, float]:
    """Also gives the time until its last byte."""
    began = time.monotonic()
    socket.send(
        TEXT, json.dumps({"jsonrpc": "2.0", "id": 1, "method": "_acpd/session/list", "params": params}).encode()
    )
    answer = await socket.receive(TEXT)
    took = time.monotonic() - began
    return json.loads(answer)["result"], took


async def await_lists(hosts: list[Host], tls: ssl.SSLContext) -> None:
    """Waits until each host is online, and the last session of its list is in the hub's."""
    socket = await Socket.open(PORT, tls, "/acp", TOKEN)
    async with asyncio.timeout(PATIENCE_S):
        count = 0
        while count < len(hosts):
            await asyncio.sleep(1)
            count, cursor = 0, None
            while True:
                listed, _ = await page(socket, idPrefix=hosts[0].last, limit=1000, cursor=cursor)
                count += sum(not session.get("offline") for session in listed["sessions"])
                if not (cursor := listed.get("nextCursor")):
                    break
    socket.writer.close()


def kib(pid: int, field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


async def measure(acpd: Path, root: Path, count: int, database: str | None) -> None:
    servers.lay_out(root, 0)
    env = servers.make_certificate(root) | {"ACPD_TOKEN": TOKEN} | ({"ACPD_DATABASE": database} if database else {})
    tls = ssl.create_default_context(cafile=env["ACPD_TLS_CERT"])
    print(
        f"\n| {count:,} hosts, {count * SESSIONS:,} summaries | {'PostgreSQL' if database else 'SQLite'} |\n|---|--:|"
    )
    with servers.running(hub(acpd), root, PORT, env) as process:
        hosts, before, began = join(count, tls), kib(process.pid, "VmRSS"), time.monotonic()
        dialling = [asyncio.create_task(host.dial(PORT, tls)) for host in hosts]
        await await_lists(hosts, tls)
        print(f"| All lists stored for the first time, s | {time.monotonic() - began:.1f} |")
        # The hub gives free memory back every five seconds.
        await asyncio.sleep(6)
        print(f"| RSS for each host, KiB (< 200) | {(kib(process.pid, 'VmRSS') - before) / count:.0f} |")
        print(f"| The same at its peak, KiB | {(kib(process.pid, 'VmHWM') - before) / count:.0f} |")
        socket = await Socket.open(PORT, tls, "/acp", TOKEN)
        pages = [await page(socket, archived=False) for _ in range(21)]
        assert all(len(listed["sessions"]) == 100 for listed, _ in pages)
        print(f"| The first page of 100, median ms (< 20) | {median(took for _, took in pages) * 1000:.1f} |")
        print(f"| The same, worst of 21, ms | {max(took for _, took in pages) * 1000:.1f} |", flush=True)
        socket.writer.close()
    for host in hosts:
        host.last = "second"
    await asyncio.sleep(OUTAGE_S)
    began = time.monotonic()
    with servers.running(hub(acpd), root, PORT, env):
        await await_lists(hosts, tls)
        print(f"| All back and up to date after a restart, s (< 30) | {time.monotonic() - began:.1f} |")
        for task in dialling:
            task.cancel()
