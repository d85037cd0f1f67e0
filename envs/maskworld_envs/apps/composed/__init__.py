"""Composes long tasks for Apps-v1 from a selection, a join and an action.

A *source* is a set of people, songs or products that one app's records define, such as the people
who emailed a bill. A task selects one source, keeps or drops the members of a second source in
another app, and then acts on each one that is left.
"""
