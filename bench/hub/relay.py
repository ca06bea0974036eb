"""One daemon, reached directly, through nginx and through a hub."""

import contextlib
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import servers
from scenarios import NETWORK
from servers import Server

TOKEN = "bench-token-0123456789abcdef"
#: Arguments for drive, and the figure that is taken from its report.
LOADS = {
    "pace": ("pace --count 1000 --rate 1000", "p50_us"),
    "flood-64": ("flood --count 200000 --bytes 64", "updates_per_s"),
    "flood-4k": ("flood --count 25000 --bytes 4096", "updates_per_s"),
}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    map $http_upgrade $connection_upgrade { default upgrade; '' ''; }
    upstream daemon { server 127.0.0.1:DAEMON; keepalive 8; }
    server {
        listen 127.0.0.1:OWN;
        location / {
            proxy_pass http://daemon;
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $connection_upgrade;
        }
    }
}
"""


def hub(acpd: Path) -> Server:
    return Server("hub", (), (str(acpd), "hub", "serve", "--port", "{port}", "--data-dir", "{data}-hub"))


@contextlib.contextmanager
def ways(acpd: Path, agent: Path, root: Path) -> Iterator[dict[str, list[str]]]:
    """Starts the three servers, and gives the arguments that lead drive each way."""
    servers.lay_out(root, 0)
    flags = "serve --adopt-window-ms 0 --port {port} --workspace {workspace} --data-dir {data} --"
    field = {
        "direct": Server("acpd", (), (str(acpd), *flags.split(), str(agent))),
        "nginx": Server("nginx", (), ("nginx", "-p", str(root), "-c", "nginx.conf", "-e", "stderr")),
        "hub": hub(acpd),
    }
    ports, env = {"direct": 4170, "nginx": 4171, "hub": 4172}, {"ACPD_TOKEN": TOKEN}
    (root / "nginx.conf").write_text(NGINX.replace("DAEMON", str(ports["direct"])).replace("OWN", str(ports["nginx"])))

    def command(way: str, *words: str) -> str:
        words = (str(acpd), *words, "--url", f"http://127.0.0.1:{ports[way]}")
        return subprocess.run(
            words, env=servers.environment(root) | env, check=True, capture_output=True
        ).stdout.decode()

    with contextlib.ExitStack() as stack:
        for way, server in field.items():
            stack.enter_context(servers.running(server, root, ports[way], env))
        code = command("hub", "hub", "invite", "bench").strip()
        command("direct", "hub", "join", f"http://127.0.0.1:{ports['hub']}", code)
        common = ["--cwd", str(root / "workspace"), "--token", TOKEN]
        yield {way: [*common, "--port", str(ports[way]), "--base", "/hosts/bench" * (way == "hub")] for way in field}


def measure(acpd: Path, programs: Path, rounds: int) -> None:
    figures: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for number in range(rounds):
        for dialect in NETWORK:
            with tempfile.TemporaryDirectory() as root, ways(acpd, programs / "script-agent", Path(root)) as leads:
                order = list(leads)[number % 3 :] + list(leads)[: number % 3]
                for load, (arguments, figure) in LOADS.items():
                    for way in order:
                        words = [str(programs / "drive"), dialect, *arguments.split(), *leads[way]]
                        report = json.loads(subprocess.check_output(words, timeout=120))
                        if not report["ok"]:
                            raise SystemExit(f"{load} over {dialect} failed by way of {way}: {report}")
                        figures[load, dialect, way].append(report[figure])

    def of(load: str, way: str) -> list[float]:
        return [median(figures[load, dialect, way]) for dialect in NETWORK]

    def added(way: str) -> list[float]:
        return [delay - direct for delay, direct in zip(of("pace", way), of("pace", "direct"), strict=True)]

    def row(label: str, values: list[float], bases: list[float] | None = None) -> None:
        cells = [f"{value / base:,.2f}" for value, base in zip(values, bases, strict=True)] if bases else None
        print(f"| {label} | {' | '.join(cells or [f'{value:,.0f}' for value in values])} |")

    print(f"| | {' | '.join(NETWORK)} |\n|---|{'--:|' * len(NETWORK)}")
    row("pace: p50 µs, direct", of("pace", "direct"))
    row("pace: µs that nginx adds", added("nginx"))
    row("pace: µs that the hub adds", added("hub"))
    row("pace: the hub's over nginx's (≤ 1.5)", added("hub"), added("nginx"))
    for load in ("flood-64", "flood-4k"):
        row(f"{load}: k updates/s, direct", [rate / 1000 for rate in of(load, "direct")])
        row(f"{load}: nginx over direct", of(load, "nginx"), of(load, "direct"))
        row(f"{load}: the hub over direct (≥ 0.5)", of(load, "hub"), of(load, "direct"))
