"""Serves tau2-bench's retail tools, database and tasks. The policy is given the user's scenario.

git clone --branch v0.2.0 https://github.com/sierra-research/tau2-bench && pip install -e tau2-bench
maskworld serve --world examples/tau2_retail.py
"""

from tau2.domains.retail.environment import get_environment, get_tasks

from maskworld_envs.tools import FunctionTask, FunctionWorld

real = get_environment()
toolkit = real.tools  # This is the state: its methods are the tools, and it holds the database.


def task(source):
    wanted = source.evaluation_criteria
    return FunctionTask(
        str(source.user_scenario.instructions),
        toolkit,
        solution=[{"name": call.name, "arguments": call.arguments} for call in wanted.actions],
        answer=wanted.communicate_info or None,
        allow_refusals=True,  # Its reference calls include the user's wrong guesses.
        conversation={"system_prompt": real.policy},
        id=source.id,
    )


world = FunctionWorld(
    "retail",
    tools=[method.__func__ for method in toolkit.tools.values()],
    tasks=map(task, get_tasks()),
    render=real.to_json_str,
    render_error=lambda error: f"Error: {error}",
)
