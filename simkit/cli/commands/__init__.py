"""One module per command. Each has `register_commands(app)` and imports heavy code lazily."""
