"""The server: HTTP API, episodes, model back ends, the diffusion engine and training."""
