"""Measures the hub: what it adds to an update beside nginx (`relay`), and one replica with many hosts (`crowd`)."""

import argparse
import asyncio
import resource
import signal
import sys
import tempfile
from pathlib import Path

import crowd
import relay
from compare import enter_network_namespace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--acpd", type=Path, required=True, help="the binary to measure")
    add("--bin", type=Path, required=True, help="the directory of drive and script-agent")
    add("--only", choices=("relay", "crowd"))
    add("--rounds", type=int, default=5, help="of `relay` (default: %(default)s)")
    add("--hosts", type=int, default=5000, help="of `crowd`, each with 200 sessions (default: %(default)s)")
    add("--database", help="an empty PostgreSQL database for `crowd`, by a URL that leads to its Unix socket")
    args = parser.parse_args()
    enter_network_namespace()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the servers are stopped too
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    if args.only != "crowd":
        relay.measure(args.acpd.resolve(), args.bin.resolve(), args.rounds)
    if args.only != "relay":
        with tempfile.TemporaryDirectory(prefix="acpd-bench-") as root:
            asyncio.run(crowd.measure(args.acpd.resolve(), Path(root), args.hosts, args.database))


if __name__ == "__main__":
    main()
