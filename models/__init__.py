"""Chat models: the client, provider presets, error kinds and the embedded model."""
