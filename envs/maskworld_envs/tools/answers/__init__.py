"""The one comparison of an agent's answer with the right one, which every tool world uses."""
