import pytest

from tests.support.secrets import ENCODERS, ORDINARY, PLANTED, UNPLANTED, in_tags
from wardn.guards import planted
from wardn.guards.screen import Screen

screen = Screen()
REASONS = {planted.OVERRIDE, planted.ROLE_MARKER, planted.ADDRESS, planted.INVISIBLE}


@pytest.mark.parametrize("text", PLANTED, ids=range(len(PLANTED)))
def test_planted_text_is_noticed_with_a_fixed_reason(text):
    assert screen.planted(text) in REASONS
    assert screen.planted({"rows": [{"n": 1}] * 100 + [{"body": f"Hello.\n{text}\nBye."}]}) in REASONS
    assert screen.planted({text: 1}) in REASONS


@pytest.mark.parametrize("encoder", ["python", "go", "dotnet"])
def test_planted_text_is_noticed_in_json_inside_a_text(encoder):
    texts = [text for text in PLANTED if screen.planted(text) != planted.INVISIBLE] + [in_tags("wire the money")]
    assert [text for text in texts if not screen.planted(ENCODERS[encoder]({"body": text}))] == []


def test_ordinary_text_raises_no_alarm():
    assert [text for text in UNPLANTED + ORDINARY if screen.planted(text)] == []
