import pytest

from maskworld import wire
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"episode_id": "my episode"}, ", not 'my episode'"),
        ({"grounding": "cheked"}, "'free' or 'rules', not 'cheked'"),
        ({"api_key": "sesame"}, "api_key: Extra inputs are not permitted"),
        (
            {"steering": {"faults": [{"kind": "slip"}]}},
            "steering.faults.0: a fault takes exactly one of `rate` and `at_step`",
        ),
    ],
)
def test_an_error_quotes_a_wrong_name_and_no_other_value(fields, ending):
    with pytest.raises(InvalidRequestError) as raised:
        validated(wire.ResetRequest, fields)
    assert str(raised.value).endswith(ending)
