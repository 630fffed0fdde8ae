import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.hostlist import expand_hostlist


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[08-10,3]", "gpu08 gpu09 gpu10 gpu3"),
        ("r[1-2]n[9-10].lab", "r1n9.lab r1n10.lab r2n9.lab r2n10.lab"),
        ("b, a\nb,me@c[1, 2]", "b a me@c1 me@c2"),
        ("", ""),
    ],
)
def test_expansion(text, hosts):
    assert expand_hostlist(text) == hosts.split()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("gpu[1-4", "brackets"),
        ("gpu[[1]]", "brackets"),
        ("gpu[4-1]", "rising"),
        ("gpu[a-c]", "not a number"),
        ("gpu[]", "not a number"),
        ("gpu[1-999999999999]", "limit"),
        ("a[1-9999]b[1-9999]c[1-9999]", "limit"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(ValueError, match=reason):
        expand_hostlist(text)


@given(st.text("n019[],- \n", max_size=14))
def test_any_text_gives_plain_names_or_a_reason(text):
    with contextlib.suppress(ValueError):
        assert not set("".join(expand_hostlist(text))) & set("[], \n")
