#!/usr/bin/env python3
"""Runs drive's scenarios against acpd and its peers, and prints medians and ratios.

Every measurement gets a fresh server with a scratch HOME. Servers are interleaved within each scenario, in an order
that rotates each round. All of it runs in a network namespace that has only loopback.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import servers
from report import Run, noisy, print_report
from scenarios import CORE, Scenario, wide
from servers import Server


@dataclass(frozen=True)
class Measurement:
    """One scenario against one server, in the scratch directory `root`."""

    scenario: Scenario
    server: Server
    dialect: str
    agent: Path
    recording: Path
    root: Path

    def run(self) -> Run:
        ticks, started = foreign_ticks(), time.monotonic()
        servers.lay_out(self.root, self.scenario.files)
        if self.dialect == "stdio":
            result = self.drive(self.scenario.arguments, 0, 0)
        else:
            result = self.serve(self.scenario.prepare) if self.scenario.prepare else {"ok": True}
            if result["ok"]:
                result = self.serve(self.scenario.arguments)
        result["wall_s"] = time.monotonic() - started
        result["other_cpu_s"] = max(0, result.pop("foreign_ticks", foreign_ticks()) - ticks) / 100
        shutil.rmtree(self.root, ignore_errors=True)
        return result

    def serve(self, arguments: str) -> Run:
        env = servers.make_certificate(self.root) if self.scenario.tls else {}
        port, started = servers.free_port(), time.monotonic_ns()
        with servers.running(self.server, self.root, port, env) as process:
            result = self.first_reply(process, port, started)
            if result["ok"] and arguments != "ready":
                result |= self.drive(arguments, port, process.pid)
            result["foreign_ticks"] = foreign_ticks()  # before init inherits the server's children
            if arguments == self.scenario.prepare:
                process.terminate()
                process.wait()
        if not result["ok"]:
            log = (self.root / "log").read_text(errors="replace")
            result["log"] = re.findall(r"^.*(?:WARN|ERROR|panic|acpd:).*$", log, re.MULTILINE)[-3:]
        return result

    def first_reply(self, process: subprocess.Popen[bytes], port: int, started: int) -> Run:
        arguments = f"{self.scenario.arguments} --count 1" if self.scenario.tls else "ready"
        # A server may listen before it can serve.
        while not (result := self.drive(arguments, port, process.pid))["ok"]:
            if process.poll() is not None or time.monotonic_ns() - started > 20e9:
                return result
            time.sleep(0.05)
        result["ready_ms"] = (result.get("monotonic_ns", time.monotonic_ns()) - started) / 1e6
        result["install_mb"] = self.server.install_mb() if self.scenario.arguments == "ready" else None
        return {key: result.get(key) for key in ("ok", "ready_ms", "idle_rss_mib", "idle_pss_mib", "install_mb")}

    def drive(self, arguments: str, port: int, pid: int) -> Run:
        workspace, certificate = self.root / "workspace", self.root / "certificate.pem"
        server = next(iter(self.server.command), "")
        values = {"workspace": workspace, "certificate": certificate, "server": server, "recording": self.recording}
        words = [word.format(**values) for word in arguments.split()]
        words += ["--cwd", str(workspace), "--port", str(port), "--pid", str(pid)]
        if self.dialect == "stdio":
            words = ["stdio", *words, "--", str(self.agent)]
        elif self.dialect == "connect":
            words = ["stdio", *words, "--", server, "connect", f"http://127.0.0.1:{port}"]
        else:
            words = [self.dialect, *words]
        command, env = [str(self.agent.with_name("drive")), *words], servers.environment(self.root)
        try:
            result: Run = json.loads(subprocess.check_output(command, env=env, timeout=1800))
        except (subprocess.SubprocessError, ValueError) as error:
            return {"ok": False, "error": f"drive: {type(error).__name__}"}
        return result


def foreign_ticks() -> int:
    """CPU used so far by the processes outside our network namespace, and by their finished children."""
    ours, total = os.readlink("/proc/self/ns/net"), 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            fields = (process / "stat").read_text().rsplit(") ", 1)[1].split()
            same = False
            with contextlib.suppress(PermissionError):
                same = os.readlink(process / "ns/net") == ours
            if not same and fields[1] != "2":  # kernel threads work for us too
                total += sum(map(int, fields[11:15]))
    return total


def enter_network_namespace() -> None:
    if os.environ.get("BENCH_NETNS") != "1":
        flags = "-n" if os.geteuid() == 0 else "-rn"
        command = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvpe("unshare", command, {**os.environ, "BENCH_NETNS": "1"})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--acpd", type=Path, required=True, help="the binary to measure")
    add("--baseline", type=Path, help="another build of acpd, to measure in the same run")
    add("--bin", type=Path, required=True, help="the directory of drive, script-agent and the Rust peers")
    add("--tools", type=Path, required=True, help="the directory that interop/install.sh fills")
    add("--recording", type=Path, required=True, help="what interop/record.ts wrote, for `mix`")
    add("--peers", default=",".join(servers.PEERS), help="default: %(default)s")
    add("--dialects", default="stdio,acp-http,acp-ws,rest,connect", help="default: %(default)s")
    add(
        "--scenarios",
        default="core,wide",
        help="`core`, `wide` (default both), or names; a name with no size means each",
    )
    add("--scale", type=float, default=1, help="multiplies the sizes of the wide scenarios")
    add("--rounds", type=int, default=9, help="of the quickest runs; slow ones get fewer (default: %(default)s)")
    add("--retries", type=int, default=0, help="how often to repeat a run during which other processes were busy")
    add("--out", default=os.devnull, help="append every run to this file as a JSON line")
    add("--report", type=Path, metavar="FILE", help="only print the tables of an earlier --out file")
    return parser.parse_args()


def choose(names: str, groups: dict[str, dict[str, Scenario]]) -> dict[str, Scenario]:
    chosen: dict[str, Scenario] = {}
    known = {name: scenario for group in groups.values() for name, scenario in group.items()}
    for wanted in names.split(","):
        found = groups.get(wanted) or {name: known[name] for name in known if wanted in (name, name.rsplit("-", 1)[0])}
        if not found:
            raise SystemExit(f"{wanted} is not one of {', '.join([*groups, *known])}")
        chosen |= found
    return chosen


def main() -> int:
    """Fails if acpd failed a run. A missed target is only reported."""
    args = parse_arguments()
    groups = {"core": CORE, "wide": wide(args.scale)}
    if args.report:
        print_report([json.loads(line) for line in args.report.read_text().splitlines()], groups.values())
        return 0
    scenarios = choose(args.scenarios, groups)
    enter_network_namespace()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the server is stopped too
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    runs: list[Run] = []
    with tempfile.TemporaryDirectory(prefix="acpd-bench-") as directory, open(args.out, "a") as out:
        scratch, agent = Path(directory), args.bin.resolve() / "script-agent"
        field = [servers.acpd(args.acpd.resolve(), agent)]
        field += [servers.acpd(args.baseline.resolve(), agent, "baseline")] if args.baseline else []
        peers = [name for name in args.peers.split(",") if name]
        field += [servers.peer(name, args.acpd.resolve(), agent, args.tools.resolve(), scratch) for name in peers]
        for number in range(args.rounds):
            for name, scenario in scenarios.items():
                due = [
                    Measurement(scenario, server, dialect, agent, args.recording.resolve(), scratch / "run")
                    for server in field
                    if scenario.peers is None or server.name in ("acpd", "baseline", *scenario.peers)
                    if number % max(scenario.every, server.every) == 0
                    for dialect in server.dialects
                    if dialect in scenario.dialects and dialect in args.dialects.split(",")
                ]
                shift = number * len(due) // args.rounds
                for measurement in due[shift:] + due[:shift]:
                    run = quietest(measurement, args.retries) | {"name": name, "round": number + 1}
                    runs.append(run)
                    print(json.dumps(run), file=out, flush=True)
                    progress = "round {round} {name} {server} {dialect}: ok={ok}, {wall_s:.1f} s"
                    print(progress.format(**run), file=sys.stderr)
    print_report(runs, groups.values())
    return int(any(run["server"] == "acpd" and not run["ok"] for run in runs))


def quietest(measurement: Measurement, retries: int) -> Run:
    """A failure is never retried, so that noise cannot hide it."""
    attempts = [measurement.run()]
    while attempts[-1]["ok"] and noisy(attempts[-1]) and len(attempts) <= retries:
        attempts.append(measurement.run())
    run = min(attempts, key=lambda run: (run["ok"], run["other_cpu_s"] / run["wall_s"]))
    return run | {"server": measurement.server.name, "dialect": measurement.dialect}


if __name__ == "__main__":
    sys.exit(main())
