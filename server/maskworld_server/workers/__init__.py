"""Runs one server as several processes behind one port, so that it can use every core.

A supervisor starts the workers, and replaces any that dies. Each worker accepts connections on the
shared port, and forwards a request to the worker that has its episode in memory. All of them keep
their episodes in one store, so any worker can take over any episode.
"""
