"""What is measured, which figures are shown, and what acpd aims for."""

from dataclasses import dataclass, replace

NETWORK = ("acp-http", "acp-ws", "rest")


@dataclass(frozen=True)
class Row:
    label: str
    field: str
    scale: float = 1


@dataclass(frozen=True)
class Scenario:
    #: Arguments for drive, where {workspace}, {certificate}, {server} and {recording} are filled in.
    arguments: str
    rows: tuple[Row, ...]
    dialects: tuple[str, ...] = ("stdio", *NETWORK)
    #: The peers that can run it; None for all.
    peers: tuple[str, ...] | None = None
    #: Arguments for a run of drive that fills the data directory, after which the server is started again.
    prepare: str | None = None
    #: How many files the workspace holds.
    files: int = 0
    tls: bool = False
    #: It is run in one round of this many.
    every: int = 1


@dataclass(frozen=True)
class Target:
    """acpd's median divided by a peer's, or alone if there is no peer, must be at least or at most `bound`."""

    scenario: str
    row: Row
    peer: str | None
    at_least: bool
    bound: float


RATE = Row("k updates/s", "updates_per_s", 1e-3)
BYTES = Row("MB/s", "text_mb_per_s")
CPU = Row("CPU µs/update", "cpu_us_per_update")
CPU_SHARE = Row("CPU %", "cpu_pct")
RSS = Row("peak RSS MiB", "peak_rss_mib")
GROWTH = Row("RSS growth MiB", "rss_growth_mib")
P50 = Row("p50 µs", "p50_us")
P99 = Row("p99 µs", "p99_us")
TIME = Row("ms", "ms")
FIRST_REPLY = Row("to first reply, ms", "ready_ms")
IDLE_RSS = Row("idle RSS MiB", "idle_rss_mib")
IDLE_PSS = Row("idle PSS MiB", "idle_pss_mib")
KEPT = Row("RSS kept MiB", "rss_kept_mib")
STALL_GROWTH = Row("RSS growth MiB", "stall_rss_growth_mib")
STALL_OTHER = Row("other client's worst ms", "other_worst_ms")
STALL_LOST = Row("lost of 48,829", "lost")
QUIET = (Row("quiet session's p50 µs", "p50_us"), Row("quiet session's worst µs", "max_us"))

#: Peers that serve one session to several clients.
SHARING = ("qwen",)
#: The fastest peer on `/acp`, and the only one on REST.
RIVALS = ("rust-sdk", "qwen")

CORE = {
    "start": Scenario("ready", (FIRST_REPLY, IDLE_RSS, IDLE_PSS, Row("install MB", "install_mb")), NETWORK),
    "flood-64": Scenario("flood --count 200000 --bytes 64", (RATE, CPU, RSS), ("stdio", *NETWORK, "connect")),
    "flood-4k": Scenario("flood --count 25000 --bytes 4096", (BYTES, CPU, RSS), ("stdio", *NETWORK, "connect")),
    "pace": Scenario("pace --count 2000 --rate 1000", (P50, P99, CPU), every=3),
    "rtt": Scenario("rtt", (P50, P99), ("stdio", *NETWORK, "connect")),
    "fanout-64": Scenario("pace --count 1000 --rate 1000 --subscribers 64", (P99, CPU), NETWORK, SHARING, every=3),
    "fanflood-64": Scenario("flood --count 2500 --subscribers 64", (RATE,), NETWORK, SHARING),
    "sessions": Scenario("sessions", (CPU_SHARE, P99, RSS), every=2),
    "stall": Scenario("stall", (STALL_GROWTH, STALL_OTHER, STALL_LOST), every=3),
    "big": Scenario("big", (TIME, RSS, KEPT)),
}

TARGETS = (
    Target("flood-64", RATE, "rust-sdk", True, 8),
    Target("flood-64", CPU, "rust-sdk", False, 1 / 8),
    Target("flood-64", RATE, "confined", False, 1.05),
    Target("flood-4k", BYTES, "rust-sdk", True, 3),
    Target("pace", P50, "floor", False, 1.3),
    Target("pace", CPU, "rust-sdk", False, 0.5),
    Target("rtt", P50, "rust-sdk", False, 1),
    Target("sessions", CPU_SHARE, "rust-sdk", False, 0.5),
    Target("fanflood-64", RATE, "qwen", True, 25),
    Target("stall", STALL_GROWTH, None, False, 16),
    Target("stall", STALL_LOST, None, False, 0),
    Target("stall", STALL_OTHER, "rust-sdk", False, 1),
    Target("big", TIME, "rust-sdk", False, 1),
    Target("start", FIRST_REPLY, "qwen", False, 1 / 40),
    Target("start", IDLE_RSS, None, False, 15),
)


def times(*names: str) -> tuple[Row, ...]:
    return tuple(Row(f"{name} ms", f"{name}_ms") for name in names)


def wide(scale: float) -> dict[str, Scenario]:
    """Each scenario at its usual size times `scale`, and at ten times that."""
    scenarios = {"vote": Scenario("rtt --vote 1", (P50, P99), NETWORK, RIVALS, every=3)}

    def add(name: str, usual: int, scenario: Scenario) -> None:
        for size in (max(2, round(usual * scale)), max(20, round(10 * usual * scale))):
            scenarios[f"{name}-{size}"] = replace(
                scenario,
                arguments=f"{scenario.arguments} --count {size}",
                prepare=scenario.prepare and f"{scenario.prepare} --count {size}",
                files=scenario.files and size,
                every=9,
            )

    reads = times("replay", "load", "page", "html", "md", "json", "jsonl")
    peak = Row("peak RSS growth MiB", "peak_growth_mib")
    add("history", 100_000, Scenario("history", (*reads, peak, *QUIET), NETWORK, ()))
    add("mix", 20_000, Scenario("mix --recording {recording}", (RATE, CPU, RSS), (*NETWORK, "connect"), RIVALS))
    add("idle", 1000, Scenario("idle", (Row("KiB each", "kib_each"), CPU_SHARE), NETWORK, ()))
    kept = Row("descriptors kept", "descriptors_kept")
    add("churn", 1000, Scenario("churn", (P50, P99, GROWTH, kept), NETWORK, ()))
    add("create", 100, Scenario("create", (P50, P99, GROWTH), NETWORK, RIVALS))
    stored = Scenario("listing --acpd {server}", (FIRST_REPLY, *times("list", "search", "ls")), ("rest",), (), "create")
    add("stored", 10_000, stored)
    add("same-agent", 1_000_000, Scenario("neighbour", (RATE, *QUIET), NETWORK, ()))
    add("other-agent", 1_000_000, Scenario("neighbour --quiet-cwd {workspace}/other", (RATE, *QUIET), NETWORK, ()))
    for name, version, tls in (("h1", 1, False), ("h2", 2, False), ("tls-h1", 1, True), ("tls-h2", 2, True)):
        arguments = f"transport --http {version}" + " --ca {certificate}" * tls
        add(name, 200_000, Scenario(arguments, (RATE, CPU, RSS), ("acp-http",), (), tls=tls))
    add("files", 10_000, Scenario("files", times("read", "list", "glob"), ("rest",), ("qwen",), files=1))
    return scenarios
