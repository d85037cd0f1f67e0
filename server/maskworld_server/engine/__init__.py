"""A block-diffusion engine. It knows tokens and canvases, and nothing of worlds or HTTP."""
