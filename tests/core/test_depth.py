import pytest

from wardn.base.jsontext import MAX_DEPTH, loads, too_deep


@pytest.mark.parametrize("innermost", ["[]", "{}", '[1, "a", null]', '{"a": 1.5}'])
@pytest.mark.parametrize("opening, closing", [("[0,", "]"), ('{"k":', ',"z":true}')])
def test_the_limit_on_nesting_is_exact(opening, closing, innermost):
    def nested(levels):
        return loads((opening * (levels - 1) + innermost + closing * (levels - 1)).encode())

    assert not too_deep(nested(1))
    assert not too_deep(nested(MAX_DEPTH))
    assert too_deep(nested(MAX_DEPTH + 1))
