"""Learns a transcript model's registers: what each step writes to the memory of its names.

The logs give three kinds of evidence. Replies state amounts, as an inventory does. Actions fail
when an amount is lacking. And episodes are won once an amount of the opening has been reached.
`fitting.py` is the place to start.
"""
