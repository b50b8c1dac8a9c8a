"""Advancing a system through its stages, with the recorder at each step that is due."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from simkit.engines.base import Engine
from simkit.errors import SimkitError
from simkit.recording.recorder import Recorder, get_versions
from simkit.runs.config import Config
from simkit.seeds import derive_seed
from simkit.systems.stage import Stage, State

#: The first labels of the seeds that a run derives from its own.
BUILD_SEED_LABEL, VELOCITY_SEED_LABEL, NOISE_SEED_LABEL = range(3)
# The work between two checks of the clock and the stop event: under a second on a CPU.
_BEAD_STEPS_PER_CALL = 2_000_000
_MIN_STEPS_PER_CALL = 50


@dataclass
class Driver:
    """Runs the stages of `config` on `engine`, and appends each engine start to `record`."""

    config: Config
    engine: Engine
    recorder: Recorder
    record: dict[str, Any]
    stop: threading.Event
    progress: Callable[[int, str], None]
    step: int = 0

    def run_stages(self, state: State) -> bool:
        """Continue from `state`; return True at the last step, or False after a requested stop."""
        self.step = state.frame.step or 0
        is_new = self.recorder.writer.checkpoint is None
        if not is_new:  # The guards take their reference topology from this frame.
            self.recorder.record_frame(state.frame, state.velocities, [])
        end_step = 0
        for name, steps in self.config.stages:
            end_step += steps
            if self.step < end_step or (is_new and name == "production"):
                self._start_stage(name, end_step, state)
                if is_new:
                    state, is_new = self._record_state(commit=True), False
                while self.step < end_step:
                    self._advance_engine(name, end_step)
                    is_stopping = self.stop.is_set() and self.step < self.config.steps
                    commit = is_stopping or self.step == end_step or self.recorder.is_commit_due()
                    is_guarded = self.step % self.recorder.guards.every == 0
                    if commit or is_guarded or self._get_due_observers():
                        state = self._record_state(commit)
                    if is_stopping:
                        return False
        return True

    @property
    def _production_step(self) -> int:
        """The steps since the start of production; negative before it."""
        return self.step - (self.config.steps - self.config.stages.production)

    def _start_stage(self, name: str, end_step: int, state: State) -> None:
        config, segments = self.config, self.record["segments"]
        # Each start has its own seed; otherwise a resumed run would repeat earlier noise.
        seed = derive_seed(self.record["config"]["seed"], NOISE_SEED_LABEL, len(segments))
        segment = {"stage": name, "step": self.step, "seed": seed}
        segments.append(segment | {"engine": self.engine.description, "versions": get_versions()})
        self.recorder.writer.write_record(self.record)
        self.recorder.update_status(self.step, stage=name, steps=config.steps)
        stage = Stage.from_name(name, end_step - self.step, config.system, config.model, state)
        production_step = self._production_step if name == "production" else None
        stage = replace(
            stage, stress=self.recorder.schedule.stress, production_step=production_step
        )
        self.engine.start(state, stage, seed)

    def _advance_engine(self, name: str, end_step: int) -> None:
        """Advance the engine to the next step at which an observer or a guard may be due."""
        recorder, bead_count = self.recorder, self.config.system.total_beads
        steps = min(
            end_step - self.step,
            max(_MIN_STEPS_PER_CALL, _BEAD_STEPS_PER_CALL // bead_count),
            recorder.guards.every - self.step % recorder.guards.every,
        )
        if name == "production":
            next_step = recorder.schedule.find_next_step(self._production_step)
            steps = min(steps, next_step - self._production_step)
        try:
            self.engine.advance(steps)
        except SimkitError as error:
            raise SimkitError(
                f"between steps {self.step} and {self.step + steps}, {error}"
            ) from None
        self.step += steps
        recorder.update_status(self.step)
        self.progress(self.step, name)

    def _get_due_observers(self) -> list[str]:
        step = self._production_step
        return self.recorder.schedule.get_due_observers(step) if step >= 0 else []

    def _record_state(self, commit: bool) -> State:
        state, due = self.engine.get_state(), self._get_due_observers()
        frame = state.frame
        frame.step, frame.time = self.step, self.step * self.config.model.timestep
        if "thermo" in due:
            self.recorder.guards.check_beads(frame)
            frame.thermo = self.engine.get_thermo()
        stress = (
            self.engine.read_stress() if self.recorder.schedule.stress and "stress" in due else {}
        )
        self.recorder.record_frame(frame, state.velocities, due, commit, engine_tables=stress)
        return state
