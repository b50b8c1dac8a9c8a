"""The force field as data, and the builders of starting configurations.

- `model`: `Model`, the force field and thermostat of the `[model]` table.
- `builders`: one `System` for each `kind` of the `[system]` table.
- `shapes`: the circles and grids from which those are built.
- `stage`: `Stage` and `State`, which are what an engine receives.
"""
