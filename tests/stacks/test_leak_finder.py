"""The leak tests can fail."""

import base64

from hypothesis import given, settings
from hypothesis import strategies as st

from support.leaks import leaked


@settings(derandomize=True, max_examples=60)
@given(st.binary(max_size=7), st.binary(max_size=7))
def test_a_secret_is_found_wherever_it_lies_in_base64(before, after):
    text = base64.b64encode(before + b"s3cret-bmc-pw" + after).decode()
    assert leaked(["s3cret-bmc-pw", "another-one"], text) == ["s3cret-bmc-pw"]
