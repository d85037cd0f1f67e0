import re

from hypothesis import given
from hypothesis import strategies as st

from maskworld._tool_names import ToolNames

ACCEPTED = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
NAMES = st.lists(st.sampled_from([*"a._-1/ 查", "x" * 40]), min_size=1, max_size=4).map("".join)


@given(st.lists(NAMES, unique=True))
def test_every_name_gets_an_accepted_alias_of_its_own(names):
    mapping = ToolNames(names)
    for name in names:
        alias = mapping.for_provider(name)
        assert re.fullmatch(ACCEPTED, alias)
        assert mapping.for_world(alias) == name
        assert (alias == name) == bool(re.fullmatch(ACCEPTED, name))
