"""The `transcript` method: a model reads the episode so far, and writes the next reply.

This folder has the part that needs no torch. The server runs the network in
`backends/transcript/`, and makes such a world in `learning/transcript/`.
"""
