"""A whole tool world in plain Python. Serve it with `maskworld serve --world examples/loans.py`."""

from maskworld_envs.tools import FunctionTask, FunctionWorld

TITLES = ["Emma", "Ulysses", "Beloved", "Middlemarch", "Dubliners"]


def list_loans(state) -> list[dict]:
    """List the reader's loans."""
    return state["loans"]


def renew(state, loan_id: int, days: int = 14) -> dict:
    """Extend a loan, which can be done once.

    Args:
        days: How many days to add.
    """
    for loan in state["loans"]:
        if loan["id"] == loan_id:
            if loan["renewed"]:
                raise ValueError("It has been renewed already.")
            loan.update(renewed=True, days=loan["days"] + days)
            return loan
    raise LookupError(f"There is no loan {loan_id}.")


def task(seed):
    loans = [
        {"id": n, "title": title, "days": 3, "renewed": False} for n, title in enumerate(TITLES)
    ]
    wanted, days = loans[seed % len(loans)], 7 + seed % 9
    return FunctionTask(
        f"Renew {wanted['title']} for {days} days.",
        {"loans": loans},
        solution=[{"name": "renew", "arguments": {"loan_id": wanted["id"], "days": days}}],
    )


world = FunctionWorld("loans", tools=[list_loans, renew], tasks=task)
