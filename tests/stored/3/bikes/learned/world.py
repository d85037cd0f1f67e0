"""The tools of another file, with the tasks that `maskworld learn` made from logs."""

from pathlib import Path

from maskworld_envs.tools.functions.files import with_logged_tasks

here = Path(__file__).parent
world = with_logged_tasks("bikes", here / "../tools.py", here / "tasks.json")
