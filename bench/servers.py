"""How to start acpd and each of its peers."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = ("stdio", "confined", "floor", "rust-sdk", "ts-sdk", "qwen")


@dataclass(frozen=True)
class Server:
    name: str
    dialects: tuple[str, ...]
    #: With {port}, {workspace} and {data} to fill in. It must not fork, and must need no token on loopback.
    command: tuple[str, ...]
    #: What counts as its installed size.
    install: tuple[Path, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    #: It takes part in one round of this many.
    every: int = 1

    def install_mb(self) -> float:
        files = [file for path in self.install for file in (path.rglob("*") if path.is_dir() else [path])]
        return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def acpd(binary: Path, agent: Path, name: str = "acpd") -> Server:
    # With no adoption window, the keepers stop their agents when the server is killed.
    flags = (
        "serve --no-auth --max-sessions 0 --adopt-window-ms 0 --port {port} --workspace {workspace} --data-dir {data}"
    )
    command = (str(binary), *flags.split(), "--", str(agent))
    return Server(name, ("acp-http", "acp-ws", "rest", "connect"), command, (binary,))


def peer(name: str, binary: Path, agent: Path, tools: Path, scratch: Path) -> Server:
    """The Rust peers are beside `agent`; the Node packages are in `tools`."""
    acp, node, modules = ("acp-http", "acp-ws"), "node", tools / "agents/node_modules"
    if name == "stdio":
        return Server(name, ("stdio",), ())
    if name == "confined":
        return replace(acpd(binary, agent, name), dialects=("acp-ws",), env={"ACPD_SANDBOX": "1"})
    if name in ("floor", "rust-sdk"):
        binary = agent.with_name(f"{name}-peer")
        return Server(name, ("acp-ws",) if name == "floor" else acp, (str(binary), "{port}", str(agent)), (binary,))
    if name == "ts-sdk":
        (scratch / "node_modules").symlink_to(modules)
        script = str(shutil.copy(HERE / "peers/ts-sdk.mjs", scratch))
        install = tuple(modules / package for package in ("@agentclientprotocol/sdk", "ws", "zod"))
        return Server(name, acp, (node, script, "{port}", str(agent)), install, every=3)
    if name != "qwen":
        raise SystemExit(f"{name} is not one of {', '.join(PEERS)}")
    package = modules / "@qwen-code/qwen-code"
    flags = (
        "serve --no-web --hostname 127.0.0.1 --port {port} --workspace {workspace} "
        "--max-sessions 0 --max-total-sessions 0 --max-connections 0"
    )
    env = {
        "QWEN_CLI_ENTRY": str(HERE / "peers/qwen-child.mjs"),
        "BENCH_AGENT": str(agent),
        "QWEN_USAGE_STATISTICS_ENABLED": "false",
        "NODE_COMPILE_CACHE": str(scratch / "compile-cache"),  # kept across starts, as a user's would be
    }
    return Server(name, ("rest", *acp), (node, str(package / "cli-entry.js"), *flags.split()), (package,), env, every=3)


def lay_out(root: Path, files: int) -> None:
    """Makes a scratch home, and a workspace with `files` files in directories of 100."""
    for name in ("workspace/other", "workspace/tree/0", "data", "tmp", "home/.qwen"):
        (root / name).mkdir(parents=True)
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "telemetry": {"enabled": False},
    }
    (root / "home/.qwen/settings.json").write_text(json.dumps(settings))
    (root / "workspace/tree/0/needle.md").write_text("This is the needle.\n" * 1000)
    for number in range(files):
        directory = root / f"workspace/tree/{number // 100}"
        directory.mkdir(exist_ok=True)
        (directory / f"{number}.txt").touch()


def make_certificate(root: Path) -> dict[str, str]:
    """Writes `certificate.pem` for 127.0.0.1, and gives the variables that make acpd use it."""
    certificate, key = str(root / "certificate.pem"), str(root / "key.pem")
    flags = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=bench "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(["openssl", *flags.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return {"ACPD_TLS_CERT": certificate, "ACPD_TLS_KEY": key}


def environment(root: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(server: Server, root: Path, port: int, env: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Starts the server and waits until it accepts a connection; kills its process group afterwards."""
    values = {"port": port, "workspace": root / "workspace", "data": root / "data"}
    with open(root / "log", "ab") as log:
        process = subprocess.Popen(
            [word.format(**values) for word in server.command],
            env=environment(root) | server.env | env,
            cwd=root / "workspace",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 5):
                break
            time.sleep(0.001)
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a child in a group of its own exits when its stdin closes
        process.wait()
