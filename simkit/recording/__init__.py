"""Recording of frames and observer rows, shared by `simkit.run` and the plug-ins.

- `schedule`: the steps at which each observer runs.
- `guards`: checks that stop a simulation that is unstable or whose topology has changed.
- `recorder`: applies the guards and observers to a frame and commits the rows.
- `plugin`: the recorder of a simulation that a user's script drives.
- `frame_builder`, `fingerprints` and `exit_hooks`: its chains, restarts and shutdown.
"""
