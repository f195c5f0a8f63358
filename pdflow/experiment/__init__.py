"""The experiment: its file, its validation and the presets."""
