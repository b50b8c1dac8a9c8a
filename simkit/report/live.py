"""The terminal view of a run or a campaign. It is read-only, so it works from any machine."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from simkit.observers.dynamics.settings import DEFAULT_MIN_DEPTH
from simkit.storage.campaign_directory import (
    CampaignFolder,
    PlannedRun,
    format_parameters,
    is_campaign,
    list_observed_steps,
)
from simkit.storage.run_directory import CHECKPOINT_FILE, RunFolder

if TYPE_CHECKING:
    import pandas as pd

Status = dict[str, Any]
# The order in which a campaign's runs are listed.
_STATE_ORDER = ("failed", "running", "interrupted", "stopped", "queued", "waiting", "finished")
_STATE_STYLES = {"failed": "bold red", "running": "bold cyan", "finished": "bold"}
_SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"
_TREND_FRAME_COUNT = 30
_MAX_CAUSE_COUNT = 10
_PIPE_WIDTH = 240
# A run counts as alive for this long after a change in its status file was observed.
_HEARTBEAT_TIMEOUT_SECONDS = 120


class LiveView:
    """A renderer of the current state of a run or campaign directory."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.is_done = False
        self._campaign = CampaignFolder(path) if is_campaign(path) else None
        self._finished: dict[str, Status] = {}
        self._heartbeats: dict[str, tuple[Any, float]] = {}

    def render_view(self, max_rows: int = 20) -> RenderableType:
        """Read the directory and render its state, listing at most `max_rows` runs."""
        if not (campaign := self._campaign):
            status = self._apply_heartbeat("", RunFolder(self.path).status)
            self.is_done = status["state"] in ("finished", "failed")
            return _render_run(self.path, status)
        campaign.runs = CampaignFolder(self.path).runs  # The sweep may have been extended.
        states = [(run, self._get_status(campaign, run)) for run in campaign.runs]
        self.is_done = all(status["state"] in ("finished", "failed") for _, status in states)
        states.sort(key=lambda pair: _STATE_ORDER.index(pair[1]["state"]))
        return Group(
            format_campaign_summary(campaign, states), _render_run_table(campaign, states, max_rows)
        )

    def _get_status(self, campaign: CampaignFolder, run: PlannedRun) -> Status:
        status = self._finished.get(run.name) or campaign.get_run_status(run)
        if status["state"] == "finished":
            self._finished[run.name] = status
        return self._apply_heartbeat(run.name, status)

    def _apply_heartbeat(self, name: str, status: Status) -> Status:
        """Mark an interrupted run as running if its status file changed recently.

        Mounts such as sshfs hide the run's lock, so only its progress shows that it is alive.
        """
        timestamp, changed_at = self._heartbeats.get(
            name, (status["updated"], -_HEARTBEAT_TIMEOUT_SECONDS)
        )
        if status["state"] != "interrupted":
            self._heartbeats.pop(name, None)
            return status
        changed_at = changed_at if timestamp == status["updated"] else time.monotonic()
        self._heartbeats[name] = status["updated"], changed_at
        is_alive = time.monotonic() - changed_at < _HEARTBEAT_TIMEOUT_SECONDS
        return status | {"state": "running"} if is_alive else status


def watch_directory(path: str | Path, interval: float = 2.0, once: bool = False) -> None:
    """Refresh the view every `interval` seconds until every run has finished or failed.

    If `once` is true or the output is not a terminal, print the view once and return.
    """
    view, console = LiveView(path), Console()
    if once or not console.is_terminal:
        (console if console.is_terminal else Console(width=_PIPE_WIDTH)).print(view.render_view())
        return
    with Live(console=console, auto_refresh=False) as live:
        while True:
            live.update(view.render_view(max(console.height - 10, 3)), refresh=True)
            if view.is_done:
                return
            time.sleep(interval)


def format_campaign_summary(
    campaign: CampaignFolder, states: Sequence[tuple[PlannedRun, Status]]
) -> Text:
    """Format the run count per state, the remaining time and the causes of failures."""
    counts = Counter(status["state"] for _, status in states)
    state_counts = ", ".join(
        f"{counts[state]:,} {state}" for state in _STATE_ORDER[::-1] if counts[state]
    )
    lines = [f"{campaign.path}: {len(states):,} runs: {state_counts}"]
    if counts["finished"] < len(states):
        total_work = sum(run.beads * run.steps for run, _ in states)
        remaining_work = [(run.beads * (run.steps - s["step"]), s["state"]) for run, s in states]
        fraction_done = 1 - sum(steps for steps, _ in remaining_work) / max(total_work, 1)
        lines.append(f"{fraction_done:.1%} of the work is done")
        if speed := sum(run.beads * _get_speed(status) for run, status in states):
            # A single run cannot be split among workers, so the slowest one is a lower bound.
            parallel_seconds = (
                sum(steps for steps, state in remaining_work if state != "failed") / speed
            )
            seconds = max(
                parallel_seconds,
                *(_estimate_remaining_seconds(status) or 0 for _, status in states),
            )
            lines[-1] += (
                f"; {speed / 1e6:,.3g} million bead-steps/s; {_format_duration(seconds)} left"
            )
    causes = defaultdict(list)
    for run, status in states:
        if status["cause"]:
            causes[status["cause"]].append(run)
    for cause, (run, *other_runs) in list(causes.items())[:_MAX_CAUSE_COUNT]:
        others = f" and {len(other_runs):,} more" if other_runs else ""
        parameters = format_parameters(run.parameters | {"replica": run.replica})
        lines.append(f"{run.name} ({parameters}){others}: {cause}")
    if len(causes) > _MAX_CAUSE_COUNT:
        omitted_count = len(causes) - _MAX_CAUSE_COUNT
        lines.append(f"and {omitted_count:,} other causes: see `simkit campaign status DIR --runs`")
    return Text("\n").join(map(escape_terminal_text, lines))


def escape_terminal_text(text: object, style: str = "") -> Text:
    """Convert `text` so that it contains neither rich markup nor terminal control characters."""
    return Text(
        "".join(character if character.isprintable() else " " for character in str(text)), style
    )


def format_guard_summary(guards: dict[str, float] | None) -> str:
    if not guards or not guards["checks"]:
        return ""
    bond = f"; longest bond {guards['longest_bond']:.3g}" if "longest_bond" in guards else ""
    return f"{guards['checks']:,} checks passed, the last at step {guards['last_step']:,}{bond}"


def _render_run(path: Path, status: Status) -> RenderableType:
    rows: dict[str, Any] = {"run": escape_terminal_text(path), "state": _format_state(status)}
    if status["steps"]:
        rows["progress"] = ProgressBar(status["steps"], status["step"], 40)
        rows["step"] = f"{status['step']:,} of {status['steps']:,} ({_format_progress(status)})"
    else:  # A plug-in does not know the total step count.
        rows["step"] = f"{status['step']:,}"
    rows["speed"] = _get_speed(status) and f"{_get_speed(status):,.0f} steps/s"
    rows["time left"] = _format_duration(_estimate_remaining_seconds(status))
    if trend := _get_threading_trend(path):
        per_ring = f"{trend['per_ring'][-1]:.3g} per ring at step {trend['step']:,}"
        rows["threadings"] = f"{per_ring}  {_format_sparkline(trend['per_ring'])}"
        for kind, statistics in trend["by_kind"].items():
            rows[f"by {kind}"] = _format_threadings(*statistics)
    rows["guards"] = format_guard_summary(status["guards"])
    rows["cause"] = status["cause"] and escape_terminal_text(status["cause"], "red")
    grid = Table.grid(padding=(0, 2))
    for name, value in rows.items():
        if value:
            grid.add_row(Text(name, "dim"), value)
    return grid


def _render_run_table(
    campaign: CampaignFolder, states: Sequence[tuple[PlannedRun, Status]], max_rows: int
) -> RenderableType:
    numeric_columns = ("done", "steps/s", "left", "thr./ring", "deep/ring", "guards")
    table = Table("run", "state", *numeric_columns, box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for column in table.columns[1:]:
        column.no_wrap, column.justify = (
            True,
            "right" if column.header in numeric_columns else "left",
        )
    # The summary already lists failures, so running runs come first in this table.
    for run, status in sorted(states, key=lambda pair: pair[1]["state"] != "running")[:max_rows]:
        trend, checks = (
            _get_threading_trend(campaign.get_run_directory(run)),
            (status["guards"] or {}).get("checks"),
        )
        table.add_row(
            escape_terminal_text(f"{format_parameters(run.parameters)} #{run.replica}".strip()),
            _format_state(status, brief=True),
            _format_progress(status),
            f"{_get_speed(status):,.0f}" if _get_speed(status) else "",
            _format_duration(_estimate_remaining_seconds(status)),
            *(
                " + ".join(f"{each[index]:.2f}" for each in trend["by_kind"].values())
                if trend
                else ""
                for index in range(2)
            ),
            "tripped" if status.get("rings") else "ok" if checks else "",
        )
    if len(states) > max_rows:
        table.add_row(Text(f"and {len(states) - max_rows:,} more", "dim"))
    table.caption = (
        f"deep: at least {DEFAULT_MIN_DEPTH:g} bonds; in a blend, by rings + by linear chains"
    )
    table.caption_justify = "left"
    return table


def _format_threadings(
    per_ring: float, deep_per_ring: float, mean_depth: float, max_depth: float
) -> str:
    counts = (
        f"{per_ring:.3g} per ring, {deep_per_ring:.3g} at least {DEFAULT_MIN_DEPTH:g} bonds deep"
    )
    depths = f"; {mean_depth:.1f} bonds on average, {max_depth:.1f} at most"
    return counts + depths if mean_depth >= 0 else counts


def _get_threading_trend(path: Path) -> dict[str, Any] | None:
    checkpoint = path / CHECKPOINT_FILE
    return (
        _read_threading_trend(path, checkpoint.stat().st_mtime_ns) if checkpoint.exists() else None
    )


@lru_cache(maxsize=256)
def _read_threading_trend(path: Path, checkpoint_mtime: int) -> dict[str, Any] | None:
    """Read the threadings per ring of recent frames, and the last one's statistics by kind.

    `checkpoint_mtime` is only a cache key.
    """
    run = RunFolder(path)
    if "threading" not in run.tables:
        return None
    last_frame = run.last_frame
    # One table part can reach 64 MB, so read no more parts than the trend requires.
    for part_count in (1, 4, _TREND_FRAME_COUNT):
        steps, rows = _read_latest_rows(run, part_count, last_frame.step or 0)
        if len(steps := steps[-_TREND_FRAME_COUNT:]) == _TREND_FRAME_COUNT:
            break
    if not steps or not last_frame.ring_count:
        return None
    per_ring = (
        rows["step"].value_counts().reindex(list(steps), fill_value=0) / last_frame.ring_count
    )
    latest = rows[rows["step"] == steps[-1]]
    is_ring, by_kind = latest["active"].isin(last_frame.ids), {}
    for kind, selected in (("rings", is_ring), ("linear chains", ~is_ring)):
        if kind == "rings" or len(last_frame.linear_ids):
            depths = latest.loc[selected, "depth"].astype(float)
            counts = len(depths), (~(depths < DEFAULT_MIN_DEPTH)).sum()
            by_kind[kind] = (
                *(n / last_frame.ring_count for n in counts),
                depths.mean(),
                depths.max(),
            )
    return {"step": steps[-1], "per_ring": per_ring.tolist(), "by_kind": by_kind}


def _read_latest_rows(
    run: RunFolder, part_count: int, last_step: int
) -> tuple[Sequence[int], "pd.DataFrame"]:
    """Read the observed steps and threading rows of the last `part_count` table parts.

    A frame without threadings has no row, so the steps come from another source.
    """
    if "areas" in run.tables:
        areas = run.table("areas", part_count)
        # A new part may have been committed between the two reads.
        rows = run.table("threading", part_count + 1)
        if "segment" in areas:
            segment = areas["segment"].max()
            areas, rows = (table[table["segment"] == segment] for table in (areas, rows))
        return areas["step"].unique().tolist(), rows
    rows, config = run.table("threading", part_count), run.config
    if "segment" in rows:
        rows = rows[rows["segment"] == rows["segment"].max()]
    if "threading" not in config["observe"]:
        return [], rows
    steps = list_observed_steps(config, "threading", last_step)
    return steps[steps.index(int(rows["step"].min())) if len(rows) else -1 :], rows


def _format_state(status: Status, brief: bool = False) -> Text:
    label, stage = status["state"], status["stage"]
    if label == "running" and stage:
        label = stage if brief else f"running: {stage}"
    return escape_terminal_text(label, _STATE_STYLES.get(status["state"], ""))


def _format_progress(status: Status) -> str:
    return f"{100 * status['step'] // status['steps'] if status['steps'] else 100}%"


def _get_speed(status: Status) -> float:
    return (status["state"] == "running" and status["speed"]) or 0.0


def _estimate_remaining_seconds(status: Status) -> float | None:
    speed = _get_speed(status)
    return (status["steps"] - status["step"]) / speed if speed and status["steps"] else None


def _format_duration(seconds: float | None) -> str:
    return "" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e12))))


def _format_sparkline(values: list[float]) -> str:
    """Format `values` as block characters, scaled from zero to their maximum."""
    maximum = max(values) or 1
    return "".join(
        _SPARKLINE_CHARACTERS[round(value / maximum * (len(_SPARKLINE_CHARACTERS) - 1))]
        for value in values
    )
