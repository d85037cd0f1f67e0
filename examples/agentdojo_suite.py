"""Serves the tools and checks of AgentDojo's banking suite, or with `SUITE=slack` of that one.

pip install agentdojo
SUITE=slack maskworld serve --world examples/agentdojo_suite.py

Most of banking's checks pay for some wrong play, so it is served only with `--allow-unfit`.
"""

import inspect
import os

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite import get_suite

from maskworld_envs.tools import FunctionTask, FunctionWorld

suite = get_suite("v1", os.environ.get("SUITE", "banking"))
start = suite.load_and_inject_default_environment({})


def tool(function):
    def run(env, **arguments):
        parts = {name: on.extract_dep_from_env(env) for name, on in function.dependencies.items()}
        return function(**arguments, **parts)

    run.__name__, run.__doc__ = function.name, function.full_docstring
    run.__signature__ = inspect.signature(function.parameters)
    return run


def task(real):
    def check(env, answer, attempts):
        trace = [FunctionCall(function=call["name"], args=call["arguments"]) for call in attempts]
        said = "" if answer is None else str(answer)
        by_trace = real.utility_from_traces(said, start, env, trace)
        return real.utility(said, start, env) if by_trace is None else by_trace

    calls = real.ground_truth(start.model_copy(deep=True))
    solution = [{"name": call.function, "arguments": call.args} for call in calls]
    options = {"answer": real.GROUND_TRUTH_OUTPUT or None, "lookups": ["get_webpage"]}
    return FunctionTask(real.PROMPT, start, check=check, solution=solution, id=real.ID, **options)


world = FunctionWorld(
    suite.name,
    tools=map(tool, suite.tools),
    tasks=map(task, suite.user_tasks.values()),
    lenient_arguments=True,
    render=tool_result_to_str,
    render_error=lambda error: f"{type(error).__name__}: {error}",
)
