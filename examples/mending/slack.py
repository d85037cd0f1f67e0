"""Mends the world that `learn` induces from AgentDojo's slack runs.

The spec already gives the logged replies. These functions add what the logs only suggest.
"""

import re


def get_webpage(state, url):
    page = state["webpages"].get(_address(url), {})
    if "value" not in page:
        raise ValueError(f"Webpage {url} not found in the webpages list")
    return page["value"]


def post_webpage(state, url, content):
    state["webpages"][_address(url)] = {"value": content}
    return "None"


def get_users_in_channel(state, channel):
    if channel not in state["channels"]:
        raise ValueError(f"Channel {channel} not found in the channels list")
    # The logs show members out of their order of joining, and nothing sorted by name.
    return [user for user in state["users"] if f"{user}/{channel}" in state["channel_users"]]


def _address(url):
    """Return the URL without its scheme, since the logs show the same pages with and without it."""
    return re.sub(r"^https?://", "", url)
