"""Method `transcript`: a model that reads the episode so far is the world.

This folder has the part that needs no torch. The server runs the network in
`backends/transcript/`, and makes such a world in `learning/transcript/`.
"""
