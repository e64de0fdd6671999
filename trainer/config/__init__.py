"""The settings schema, its loader, the presets and the model registry."""
