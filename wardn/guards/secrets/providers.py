"""Keys and tokens that their issuer marks with a prefix."""

from functools import partial

from wardn.guards.clues import STARTS_WORD, Clue, Finding, Pattern, literal
from wardn.guards.secrets.values import looks_generated

_ALNUM, _WORD, _HEX, _BASE64 = "[A-Za-z0-9]", "[A-Za-z0-9_-]", "[0-9a-f]", r"(?:[A-Za-z0-9+/=]|\\+/|\\+u002[bB])"
_END = "(?![A-Za-z0-9])"

# kind, prefixes, and what follows a prefix
_FORMATS = (
    ("1password", "ops_eyJ", _WORD + "{60,}=*"),
    ("age", "AGE-SECRET-KEY-1", "[A-Z0-9]{58,}"),
    ("alibaba", "LTAI", _ALNUM + "{12,22}" + _END),
    ("anthropic", "sk-ant-", _WORD + "{20,}"),
    ("artifactory", "AKCp", _ALNUM + "{69,70}" + _END),
    ("atlassian", "ATATT3 ATCTT3", "[A-Za-z0-9_=-]{40,}"),
    ("aws", "AKIA ASIA ABIA ACCA", "[A-Z0-9]{16}" + _END),
    ("aws", "ABSKQmVk IQoJb3JpZ2lu FwoGZXIvYXdz", _BASE64 + "{60,}+"),
    ("brevo", "xkeysib- xsmtpsib-", _WORD + "{60,}"),
    ("buildkite", "bkua_", _ALNUM + "{40,}"),
    ("circleci", "CCIPAT_ CCIPRJ_", _WORD + "{40,}"),
    ("clojars", "CLOJARS_", _HEX + "{60,}"),
    ("databricks", "dapi", _HEX + "{32,}(?:-[0-9])?"),
    ("digitalocean", "dop_v1_ doo_v1_ dor_v1_", _HEX + "{64,}"),
    ("docker", "dckr_pat_ dckr_oat_", _WORD + "{24,}"),
    ("doppler", "dp.pt. dp.st. dp.sa. dp.ct.", rf"(?:[a-z0-9_-]{{2,35}}\.)?{_ALNUM}{{40,}}"),
    ("dynatrace", "dt0c01.", r"[A-Z0-9]{24}\.[A-Z0-9]{64,}"),
    ("figma", "figd_", _WORD + "{38,}"),
    ("fly", "fm2_ fo1_", "[A-Za-z0-9_+/=-]{40,}"),
    ("github", "ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM + "{20,}"),
    ("github", "github_pat_", "[A-Za-z0-9_]{22,}"),
    ("gitlab", "glpat- gldt- glrt- glptt- glcbt- glsoat- gloas- glagent-", rf"{_WORD}{{20,}}(?:\.[0-9a-z]{{2,9}}\b)*"),
    ("google", "AIza", _WORD + "{35,40}(?![A-Za-z0-9_+/-]{8})"),
    ("google", "GOCSPX-", _WORD + "{24,}"),
    ("google", "ya29.", rf"(?:[a-z]\.)?{_WORD}{{20,}}"),
    ("google", "1//0", _WORD + "{40,}"),
    ("grafana", "glc_ glsa_", "[A-Za-z0-9_+/=]{32,}"),
    ("groq", "gsk_", _ALNUM + "{40,}"),
    ("heroku", "HRKU-", _WORD + "{36,}"),
    ("hubspot", "pat-na1- pat-na2- pat-eu1-", "[0-9a-f-]{36,}"),
    ("huggingface", "hf_", _ALNUM + "{30,}"),
    ("langsmith", "lsv2_pt_ lsv2_sk_", "[0-9a-f_]{32,}"),
    ("linear", "lin_api_ lin_oauth_", _ALNUM + "{32,}"),
    ("mailgun", "key-", _HEX + "{32}" + _END),
    ("netlify", "nfp_", _ALNUM + "{36,}"),
    ("new-relic", "NRAK- NRII-", _WORD + "{27,}"),
    ("notion", "ntn_", _ALNUM + "{40,}"),
    ("npm", "npm_", _ALNUM + "{30,}"),
    ("nvidia", "nvapi-", _WORD + "{40,}"),
    ("openai", "sk-proj- sk-svcacct- sk-admin-", _WORD + "{20,}"),
    ("openrouter", "sk-or-v1-", _ALNUM + "{32,}"),
    ("perplexity", "pplx-", _ALNUM + "{40,}"),
    ("pinecone", "pcsk_", _WORD + "{40,}"),
    ("planetscale", "pscale_tkn_ pscale_pw_ pscale_oauth_", _WORD + "{32,}"),
    ("postman", "PMAK-", "[0-9a-f-]{50,}"),
    ("pulumi", "pul-", _HEX + "{40,}"),
    ("pypi", "pypi-AgE", _WORD + "{40,}"),
    ("replicate", "r8_", _ALNUM + "{37,}"),
    ("rubygems", "rubygems_", _HEX + "{48,}"),
    ("sendgrid", "SG.", rf"{_WORD}{{16,32}}\.{_WORD}{{32,}}"),
    ("sentry", "sntrys_ sntryu_", "[A-Za-z0-9_+/=]{40,}"),
    ("shopify", "shpat_ shpca_ shppa_ shpss_", "[0-9a-fA-F]{32,}"),
    ("slack", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", "[0-9][A-Za-z0-9-]{16,}"),
    ("sonar", "squ_ sqp_ sqa_", _HEX + "{40,}"),
    ("square", "sq0atp- sq0csp-", _WORD + "{22,}"),
    ("stripe", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM + "{16,}"),
    ("supabase", "sbp_ sb_secret_", _WORD + "{30,}"),
    ("tailscale", "tskey-", rf"[a-z]+-{_WORD}{{24,}}"),
    ("tavily", "tvly-", _WORD + "{28,}"),
    ("vault", "hvs. hvb. hvr.", _WORD + "{24,}"),
    ("xai", "xai-", _ALNUM + "{60,}"),
    ("api-key", "sk-", rf"(?:[A-Za-z0-9]{{1,12}}[-_]){{0,3}}{_ALNUM}{{20}}{_WORD}*"),
    # A long header that the look cannot see the end of counts for now, and is looked at again with more text.
    (
        "jwt",
        "eyJ",
        rf"(?<![_-]eyJ)(?:{_WORD}{{8,}}+\.{_WORD}*+(?:\.{_WORD}++){{0,3}}(?<={_WORD}{{8}})|(?:hbGci|0eXAi|raWQi|4NW|qd2si){_WORD}{{290,}}+\Z)",
    ),
)

_EXAMPLE = Pattern(r"(?i)x{8}|(?:^|[_-])your[_-]|[_-]here$|placeholder|redacted|(?-i:EXAMPLE)$")
# Prefixes that neither words nor base64 hold by chance, so they count in the middle of a word too.
_DISTINCT = Pattern(r"AKIA|(?!key-|pul-)(?=.{4}).*[_-].*")
_GATES = {start: Pattern(start + "{12}") for start in (_ALNUM, _HEX, "[A-Z0-9]")}
_ANY_TOKEN = Pattern(r"(?![a-z_-]{12,40}+[ ,;)`.'])[\w.+/=\\-]{12}")
_PATH = Pattern(r"\\*/[0-9a-z]")
_PLAIN_WORDS = Pattern(r"[a-z]++(?>[_-][a-z]++){2,}+|[A-Z]++(?>_[A-Z]++){2,}+")


def _token(kind: str, prefix: bytes, body: Pattern, text: bytes, at: int) -> Finding | None:
    start = text.rfind(prefix[:1], 0, at - len(prefix) + 1)  # a slash in the prefix may be escaped
    if start < 0 or not (match := body.match(text, at)):
        return None
    if not STARTS_WORD.match(text, start) and not (_DISTINCT.fullmatch(prefix) and looks_generated(match[0])):
        return None
    if _EXAMPLE.search(match[0][:64]) or _PLAIN_WORDS.fullmatch(match[0]):
        return None
    return Finding(start, match.end(), kind)


def _tail(kind: str, pattern: Pattern, text: bytes, at: int) -> Finding | None:
    match = pattern.match(text, at)
    return Finding(*match.span(1), kind) if match and not _EXAMPLE.search(match[1]) else None


def _around(kind: str, before: Pattern, after: Pattern, text: bytes, at: int) -> Finding | None:
    if (tail := after.match(text, at)) and (head := before.search(text, max(at - 40, 0), at)):
        return Finding(head.start(1), tail.end(), kind)
    return None


def _prefixed(kind: str, prefix: str, body: Pattern) -> Clue:
    trigger = literal(prefix.encode())
    if "/" in prefix:  # with `\\*/` in one pattern, each 1 in the text would slow the scan
        trigger += "|" + trigger.replace(literal(b"/"), r"\\+/")
    gate = next((gate for start, gate in _GATES.items() if body.source.startswith(start)), _ANY_TOKEN)
    return Clue(trigger, partial(_token, kind, prefix.encode(), body), gate)


# kind, the host, and the rest of a URL that is a credential in itself
_WEBHOOKS = (
    ("slack", r"hooks\.slack\.com", r"\\*/(?:services|workflows|triggers)(?:\\*/[A-Z0-9]+){2,3}\\*/([A-Za-z0-9]{20,})"),
    ("discord", r"webhooks", rf"\\*/[0-9]{{17,20}}\\*/({_WORD}{{60,}})"),
    ("teams", r"IncomingWebhook", r"\\*/([0-9a-f]{32})"),
)
# kind, a mark inside the token, what comes up to its end, and what follows
_MARKED = (
    ("telegram", ":AA", r"([0-9]{8,10}):AA\Z", _WORD + "{32,}"),
    ("terraform", r"\.atlasv1\.", rf"({_ALNUM}{{14}})\.atlasv1\.\Z", _WORD + "{60,}"),
    ("azure", "8Q~", r"([A-Za-z0-9_~.-]{3})8Q~\Z", "[A-Za-z0-9_~.-]{31,}"),
)

CLUES = (
    *(_prefixed(kind, prefix, Pattern(body)) for kind, prefixes, body in _FORMATS for prefix in prefixes.split()),
    *(Clue(host, partial(_tail, kind, Pattern(rest)), _PATH) for kind, host, rest in _WEBHOOKS),
    *(Clue(mark, partial(_around, kind, Pattern(head), Pattern(tail))) for kind, mark, head, tail in _MARKED),
)
