import pytest

from raysbr.execution.sharing import fair_share


@pytest.mark.parametrize(
    ("total", "others_want", "share"),
    [(8, [], 8), (8, [8], 4), (8, [1], 7), (9, [9, 9], 3), (9, [1, 20], 4), (1, [1], 0.5)],
)
def test_a_sweep_gets_an_even_part_and_what_others_leave(total, others_want, share):
    assert fair_share(total, others_want) == share
