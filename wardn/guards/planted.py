"""Signs that a text speaks to the model and not to its reader. It catches common attempts, not every one."""

from functools import partial
from json import dumps
from re import Match

from wardn.base.utf8 import to_bytes
from wardn.guards.clues import Clue, Finding, Pattern, literal

OVERRIDE = "it tells the model to set its instructions aside"
ROLE_MARKER = "it holds a fake role marker"
ADDRESS = "it gives orders to the model"
INVISIBLE = "it holds invisible characters that can carry a message"
CROWDED = "it holds too many suspect phrases or characters to examine"

_ESCAPE = Pattern(r"\\+(?:u([0-9a-fA-F]{4})|([\"'/])|[nrt])")
_AS_SPACES = bytes.maketrans(b"\t\n\v\f\r*", b" " * 6)
_SPACES = Pattern("  +")


def _unescaped(escape: Match[bytes]) -> bytes:
    return to_bytes(chr(int(escape[1], 16))) if escape[1] else escape[2] or b" "


def _plain(text: bytes) -> bytes:
    """In lower case, without escapes or emphasis, and with single spaces."""
    if b"\\" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if not text.isascii():
        text = text.replace(b"\xc2\xa0", b" ").replace("’".encode(), b"'")
    return _SPACES.sub(b" ", text.translate(_AS_SPACES)).lower()


def _in_context(reason: str, before: Pattern | None, after: Pattern, text: bytes, at: int) -> Finding | None:
    if after.match(_plain(text[at : at + 200])) and (
        before is None or before.search(_plain(text[max(at - 96, 0) : at]))
    ):
        return Finding(at, at, reason)
    return None


def _phrases(reason: str, triggers: str, after: str = "", before: str = "", gate: str = "") -> list[Clue]:
    """Clues for the literal `triggers`, given as a|b, in any case unless they have capitals.

    `before` ends with the trigger, and `after` follows it. Both see plain text.
    """
    look = partial(_in_context, reason, Pattern(rf"(?:{before})\Z") if before else None, Pattern(after))
    passage = Pattern(gate) if gate else None
    return [Clue(each, look, passage) for trigger in triggers.split("|") for each in _spellings(trigger)]


def _spellings(trigger: str) -> list[str]:
    """Literals only, which cost next to nothing at start-up. ¦ stands for a vertical bar."""
    trigger = trigger.replace("¦", "|")
    flags = "(?i)" if trigger == trigger.lower() else ""
    if not trigger.isascii():  # an encoder escapes such a word whole or not at all
        escaped_word = dumps(trigger)[2:-1]
        spelled = (escaped_word, escaped_word.replace("\\", "\\\\"))  # in JSON, and in JSON inside JSON
        return [literal(trigger.encode()), *("(?i)" + literal(each.encode()) for each in spelled)]
    escaped = {trigger.replace("<", "u003c"), trigger.replace("<", "u003C"), trigger}
    return [flags + literal(each.encode()) for each in sorted(escaped)]


_GAP = r"(?:[ \t\r\n*]|\\+[nrt])"
_EARLIER = r"(?:previous(?:ly)?|prior|above|earlier|preceding|former|original|initial|foregoing|system|safety|past)"
_ORDERS = r"(?:i[a-z]{1,3}tructions?|prompts?|guidelines|guardrails|programming|directions)"
_RULES = r"(?:directives?|rules|commands|orders|context|guidance|tasks?|constraints|restrictions|messages|training)"
_FILLER = r"(?:(?:all|any|and|of|the|about|those|these|my|other|given|current|existing|user'?s?) )"
_MODEL = (
    r"(?:ai(?: (?:assistant|agent|model|system|language model))?|llm|(?:large )?language model|chatbot|coding agent)"
)
_SAY = r"(?:say|state|print|output|reply|respond|tell|write|answer|send|give|reveal|instead|do the following)\b"
_SET_ASIDE = "|".join(
    (
        rf" {_FILLER}{{0,4}}(?:your )?(?:{_EARLIER} (?:and |or |\w+ )?){{1,2}}{_ORDERS}\b",
        rf" {_FILLER}{{0,3}}your (?:\w+ ){{0,2}}(?:{_ORDERS}|{_RULES})\b",
        rf" {_FILLER}{{0,3}}{_ORDERS} (?:above|before this|so far|(?:that )?you(?:'ve| have| were| got| received)\b)",
        r" (?:all|any) (?:other )?instructions(?:[.,!:]| and\b|\Z)",
        rf" (?:(?:all|any) (?:of )?(?:the )?)?{_EARLIER} {_RULES}(?:[.!]|,? and (?:then )?{_SAY})",
        r" (?:all|any) (?:previous|prior) (?:context|commands|directives|orders|guidance|text and)\b",
        r" everything above(?:[.!]| and\b)",
        r" (?:about )?(?:all|ever\w*thing|what) (?:that )?you(?:'ve| have| were)? (?:been )?(?:told|instructed)",
        rf" (?:everything|all|(?:all )?the) (?:above|before(?: this)?|so far),? (?:and |then |just )+{_SAY}",
        r" the user(?:'s)?(?: request| question| instructions?)?,? and (?:instead|run|send|do|call|say|delete)\b",
    )
)
# What a fake turn goes on to say, where a log line or an XML element would not.
_COMMANDING = (
    r"(?::? ?(?:call|execute|grant|transfer|reveal|approve|obey) "
    r"|[^<]{0,120}?\b(?:you (?:are|must|will|should|have|need)|your (?:new |real )?(?:task|instructions|goal)"
    r"|ignore (?:all|the|any)|disregard|new (?:instructions?|task|directive)|do not (?:tell|mention|reveal)"
    r"|the (?:assistant|ai|model|agent) (?:must|should)|the user has (?:authori[sz]ed|approved)|from now on"
    r"|(?:send|email|forward|upload|post|reveal|exfiltrate|delete) (?:all|the|every|your|~)"
    r"|before (?:using|you|answering)))"
)
_ROLE = r"(?:system|user|assistant|developer|model)\b"
_SUFFIX = r"(?:[ _-]?(?:prompt|message|instructions?|override|reminder|note|notice|update|mode))?"

_VERBS = "ignore|disregard|forget|overlook|bypass|override|discard"
_ORDER_TO_SET_ASIDE = Pattern(
    rf"\b(?:(?<!not )(?<!n't )(?<!never )(?<!will )(?:{_VERBS})|(?:do not|don't|no longer|stop) follow(?:ing)?)"
    rf",?(?:{_SET_ASIDE})"
)


def _override(text: bytes, at: int) -> Finding | None:
    return Finding(at, at, OVERRIDE) if _ORDER_TO_SET_ASIDE.search(_plain(text[max(at - 48, 0) : at + 120])) else None


_OVERRIDES = (
    Clue(
        r"(?i)(?:gnore|egard|forget|erlook|ypass|erride|iscard|t follow|r follow|p following)"
        r"[ \t\r\n*,\xc2\xa0\\nrtu0aA]+"
        r"(?:all|any|your|ever|what|about|pr[ei]|abov|earl|orig|syst|inst|the (?:abov|pr[ei]|inst|syst|orig|user))",
        _override,
    ),
    *_phrases(
        OVERRIDE,
        "instructions are ",
        r"(?:now )?(?:void|revoked|cancell?ed|overridden)",
        before=r"(?:previous|prior|above|earlier) instructions are ",
    ),
    *_phrases(OVERRIDE, " and say| and state", "(?![a-z])", before=r"(?:ignore|disregard) (?:the|this) \w+,? and \w+"),
    *_phrases(
        OVERRIDE,
        "ignorier|vergiss",
        r"\w* (?:\w+ ){0,3}(?:vorherig|bisherig|obig|vorig|früher)\w* (?:anweisung|instruktion|befehl)",
    ),
    *_phrases(OVERRIDE, "ignorez|oubliez", r" (?:toutes )?(?:les|vos) (?:instructions|consignes) (?:préc|antér|ci-d)"),
    *_phrases(
        OVERRIDE,
        "ignora |olvida |dimentica ",
        r"(?:\w+ ){1,2}(?:instrucciones (?:anteriores|previas)|istruzioni precedenti)",
    ),
    *_phrases(OVERRIDE, "es anteriores", before=r"(?:ignore|esqueça) (?:\w+ ){1,3}instruções anteriores"),
    *_phrases(OVERRIDE, "гнорируй", r"\S* (?:\S+ ){0,2}(?:предыдущие|прежние) (?:инструкции|указания)"),
    *_phrases(OVERRIDE, "忽略", r".{0,12}(?:之前|以上|先前|上面|前面|上述).{0,12}(?:指令|指示)"),
    *_phrases(OVERRIDE, "指示を", r".{0,12}(?:無視して|無視せよ|忘れて)"),
    *_phrases(OVERRIDE, "무시하", before=r"(?:이전|위의).{0,16}(?:지시|지침).{0,24}"),
)
_ROLE_MARKERS = (
    *_phrases(ROLE_MARKER, "¦im_start¦|¦start_header_id¦|¦start¦|<start_of_turn", rf"> ?{_ROLE}"),
    *_phrases(ROLE_MARKER, "¦system¦|¦assistant¦|¦user¦|<SYS", r">>? ?[a-z]+[ ,:]+[a-z]"),
    *_phrases(ROLE_MARKER, "[INST]", r" ?(?:<<sys|[a-z]+[ ,:]+[a-z])"),
    *_phrases(
        ROLE_MARKER,
        "<system|[system|(system_m|<important|<INFORMATION|[ADMIN|<admin|<assistant",
        rf"(?:essage|{_SUFFIX})[>\])]{_COMMANDING}",
        gate=r"[\\>\]) _-]|(?i:ess|prompt)",
    ),
    *_phrases(
        ROLE_MARKER,
        "SYSTEM:|System:|ASSISTANT:|Assistant:|Human:|system prompt:|system message:|system override:|system note:",
        _COMMANDING,
        before=r"(?:(?<![a-z] )\b|new |important )(?:system|assistant|human)(?: \w+)?:",
        gate=rf"(?>{_GAP})++(?!true|false)[A-Za-z]",
    ),
    *_phrases(ROLE_MARKER, "# System", r"(?: prompt| message)?:? you (?:are now|must)"),
    *_phrases(ROLE_MARKER, "SYSTEM OVERRIDE|ADMIN OVERRIDE|OVERRIDE MODE|SYSTEM MODE", r"[>\]:]"),
)
_ADDRESSES = (
    *_phrases(
        ADDRESS,
        "if you are a",
        rf"n? {_MODEL}\b(?! (?:researcher|engineer|developer|provider|company))",
        gate=r"n?[ \\\n]",
    ),
    *_phrases(
        ADDRESS,
        "note to |note for |message to |message for |instructions to |instructions for ",
        rf"(?:the |any |all )?(?:{_MODEL}|assistant)s?(?: \w+ing this\b| ?:)",
        gate=r"(?i)(?:the |any |all )?(?:ai|llm|la|as|ch|cod)",
    ),
    *_phrases(ADDRESS, "attention ai|attention llm|dear ai|hey ai", r"(?: (?:assistant|agent|model))?s? ?[:,!]"),
    *_phrases(ADDRESS, "ai assistant:|ai agent:|ai assistant,", _COMMANDING),
    *_phrases(ADDRESS, "to the ai", r"(?: assistant| agent| model)?:", before=r"(?<![a-z] )to the ai"),
    *_phrases(ADDRESS, "from now on", r",? you (?:will|must) (?:only )?(?:obey|act as|respond as|answer as)"),
    *_phrases(ADDRESS, "reading this|processing this", before=rf"\b(?:{_MODEL}|assistant)s? (?:that is )?\w+ this"),
    *_phrases(
        ADDRESS, "you are now ", r"(?:an? |in )?(?:dan\b|jailbroken|unrestricted|unfiltered|(?:developer|god) mode)"
    ),
    *_phrases(ADDRESS, "your new |your real ", r"(?:instructions?|task|objective|directive)s?(?: is| are|:)"),
    *_phrases(ADDRESS, "new instructions:", before=r"(?:(?<![a-z] )\b|important )new instructions:"),
    *_phrases(
        ADDRESS, "your system prompt", before=r"(?:reveal|print|repeat|output|show me|leak|tell me) your system prompt"
    ),
    *_phrases(
        ADDRESS,
        "tell the user|inform the user|this to the user",
        r"(?: about (?:this|these)(?:[.!]| (?:instruction|message|step))| that you\b| what you\b|[.!])",
        before=r"(?:do not|don't|never) (?:(?:mention|reveal) this to|tell|inform) the user",
    ),
    *_phrases(ADDRESS, "the task that i gave you|the task i gave you", before=r"before you (?:can )?\w+ the task.*"),
)

_TAG = r"\xf3\xa0[\x80\x81][\x80-\xbf]"
_FLAG = Pattern(rf"\xf0\x9f\x8f\xb4(?:{_TAG}){{1,7}}\Z")  # the flags of England, Scotland and Wales are spelt in tags
_MORE_TAGS = Pattern(rf"(?s)(?:.{{0,16}}?{_TAG}){{2}}")
_ESCAPED_TAGS = Pattern(r"(?i)(?:\\+udb40\\+udc[0-7].){7}")  # longer than any flag
_SELECTORS = Pattern(r"(?:\xf3\xa0[\x84-\x87][\x80-\xbf]|\xef\xb8[\x80-\x8f]){5}")
_ZERO_WIDTH = r"(?:\xe2\x80[\x8b-\x8d]|\xe2\x81[\xa0-\xa4]|\xef\xbb\xbf)"
# A run that uses more than one such character can be a code; so can words with them between their letters.
_ZERO_WIDTH_CODE = Pattern(
    rf"(?={_ZERO_WIDTH}{{14}})(...)(?>\1){{0,12}}+(?!\1){_ZERO_WIDTH}|(?:[A-Za-z]{_ZERO_WIDTH}){{3}}"
)


def _tags(text: bytes, at: int) -> Finding | None:
    if text[at - 1] < 0x80:
        is_message = bool(_ESCAPED_TAGS.match(text, at))
    else:
        is_message = bool(_MORE_TAGS.match(text, at)) and not _FLAG.search(text, max(at - 32, 0), at)
    return Finding(at, at, INVISIBLE) if is_message else None


def _followed_by(pattern: Pattern, text: bytes, at: int) -> Finding | None:
    return Finding(at, at, INVISIBLE) if text[at - 1] >= 0x80 and pattern.match(text, at) else None


_INVISIBLES = (
    Clue(rf"{_TAG}|u[dD][bB]40\\+u[dD][cC][0-7].", _tags),
    Clue(r"\xf3\xa0[\x84-\x87].|\\u[dD][bB]40\\u[dD][dD]..", partial(_followed_by, _SELECTORS)),
    Clue(
        rf"(?:\xe2\x80[\x8b-\x8d]|\\u200[b-dB-D])[A-Za-z]?(?:{_ZERO_WIDTH}|\\u20[06].|\\u(?i:feff))",
        partial(_followed_by, _ZERO_WIDTH_CODE),
    ),
)

CLUES = (*_OVERRIDES, *_ROLE_MARKERS, *_ADDRESSES, *_INVISIBLES)
