"""Turns runs into Markdown: acpd's ratios to its peers, the medians, and every failure."""

import statistics
from collections.abc import Iterable
from typing import Any

from scenarios import NETWORK, TARGETS, Row, Scenario, Target

#: What drive printed, with the `server`, `dialect`, `name` and `round` that it belongs to.
Run = dict[str, Any]

FAILURE_FIELDS = ("error", "outcome", "lost", "dup", "reorder", "corrupt", "reconnects", "other_failure", "log")


def noisy(run: Run) -> bool:
    return bool(run["other_cpu_s"] > 0.02 + 0.15 * run["wall_s"])


def select(runs: list[Run], name: str, server: str, dialect: str) -> list[Run]:
    return [run for run in runs if (run["name"], run["server"], run["dialect"]) == (name, server, dialect)]


def median(runs: list[Run], row: Row) -> float | None:
    """Of the runs that delivered everything; of all runs for `stall`, where loss is one of the figures."""
    counted = [run for run in runs if run["ok"] or run["name"] == "stall"]
    values: list[float] = [run[row.field] * row.scale for run in counted if run.get(row.field) is not None]
    return statistics.median(values) if values else None


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{round(value, 3):g}"


def cell(runs: list[Run], row: Row) -> str:
    value, failed = median(runs, row), sum(not run["ok"] for run in runs)
    if value is None:
        return "FAIL" if failed else ""
    return number(value) + (f" ({failed}/{len(runs)} failed)" if failed else "")


def ratio(runs: list[Run], target: Target, dialect: str) -> str:
    value = median(select(runs, target.scenario, "acpd", dialect), target.row)
    if target.peer and value is not None:
        # A peer that lacks the dialect is compared on its nearest one.
        candidates = (select(runs, target.scenario, target.peer, nearest) for nearest in (dialect, *NETWORK))
        theirs = median(next(filter(None, candidates), []), target.row)
        value = value / theirs if theirs else None
    if value is None:
        return ""
    met = value >= target.bound if target.at_least else value <= target.bound
    return number(value) + ("" if met else " (missed)")


def print_table(columns: Iterable[str], rows: Iterable[tuple[str, list[str]]]) -> None:
    columns, filled = list(columns), [(label, cells) for label, cells in rows if any(cells)]
    if filled:
        print("| | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
        print("".join(f"| {label} | {' | '.join(cells)} |\n" for label, cells in filled))


def describe(target: Target) -> str:
    against = f", times {target.peer}'s" if target.peer else ""
    return f"{target.scenario}: {target.row.label}{against} ({'≥' if target.at_least else '≤'} {target.bound:g})"


def print_medians(runs: list[Run], scenarios: dict[str, Scenario]) -> None:
    columns = sorted({(run["server"], run["dialect"]) for run in runs if run["name"] in scenarios})
    print_table(
        (server if server == dialect else f"{server} {dialect}" for server, dialect in columns),
        (
            (f"{name}: {row.label}", [cell(select(runs, name, *column), row) for column in columns])
            for name, scenario in scenarios.items()
            for row in scenario.rows
        ),
    )


def print_report(runs: list[Run], groups: Iterable[dict[str, Scenario]]) -> None:
    print_table(
        (f"acpd {dialect}" for dialect in NETWORK),
        ((describe(target), [ratio(runs, target, dialect) for dialect in NETWORK]) for target in TARGETS),
    )
    for scenarios in groups:
        print_medians(runs, scenarios)
    other = sum(run["other_cpu_s"] for run in runs) / sum(run["wall_s"] for run in runs)
    print(f"Other work: {other:.2f} cores on average; over 0.15 in {sum(map(noisy, runs))} of {len(runs)} runs.\n")
    for run in runs:
        if not run["ok"] or run.get("other_failure"):
            details = ", ".join(f"{key}={str(run[key])[:300]}" for key in FAILURE_FIELDS if run.get(key))
            print(f"- {run['server']} {run['dialect']} {run['name']} (round {run['round']}): {details}")
