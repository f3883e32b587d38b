"""A value that dots, dashes or an arrow lead to from its name, as in `Password ..... value`."""

from wardn.guards.clues import Layout, Pattern, Reading
from wardn.guards.secrets.judging import named_secret
from wardn.guards.secrets.names import COMMON_ENDING, name_ending
from wardn.guards.secrets.values import is_opaque, mixes_letters_and_digits
from wardn.guards.work import LOOK, Work

# One of these is a leader by itself.
_MARKS = "·•‧∙⋅・․‥…⋯–—―─━┄┈╌→"
_MARK = "|".join(rf"{mark}|\\+u(?i:{ord(mark):04x})" for mark in _MARKS)
_LEADER = rf":? *(?:\. ?\.|---|___|{_MARK})"
_UP_TO_HERE = Pattern(rf"{_LEADER}\Z")
_REST = rf"(?> ?(?:[._-]|{_MARK})){{0,400}}+ {{0,8}}+:? {{0,8}}+"
_VALUE = Pattern(rf"{_REST}(?:\\*[\"'])?((?>(?!{_MARK})[^\s\"'\\]){{6,4096}}+)")
# The same in undecoded JSON.
_MAY_BE_VALUE = Pattern(rf"{_REST}(?:\\*[\"']|\\+u002[27])?(?:[^\s\"'\\]|\\[ub/](?!002[27])){{6}}")
AFTER_MARK = Pattern("|".join(rf"(?<={mark})|(?<=u(?i:{ord(mark):04x}))" for mark in _MARKS))


def _led_to(text: bytes, at: int, _floor: int, work: Work) -> Reading:
    work.spend(3 * LOOK)
    leader, value = _UP_TO_HERE.search(text, max(at - 120, 0), at), _VALUE.match(text, at)
    if not leader or not value or not (is_opaque(value[1]) or mixes_letters_and_digits(value[1])):
        return Reading([], at)
    found = named_secret(name_ending(text[max(leader.start() - 64, 0) : leader.start()]), value[1].rstrip(b","), "line")
    return Reading([found.moved(value.start(1))], value.end()) if found else Reading([], at)


BEFORE_LEADER = Layout(COMMON_ENDING + _LEADER, _led_to, _MAY_BE_VALUE)
