"""Tool worlds whose tools are plain Python functions.

The server's side is `world`, with `tasks`. It sees the state only as JSON records. The user's code
and objects live in other processes (`processes`), where a `Toolbox` runs calls on a `Heap`.
"""
