"""Tokens from the company's OpenID provider: JWTs, checked against the keys that it publishes."""

import contextlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import trio

from wardn.base import log
from wardn.base.addresses import is_loopback
from wardn.base.errors import WardnError
from wardn.base.jsontext import loads
from wardn.core.reviewers import OIDC_PREFIX
from wardn.serve import limits
from wardn.serve.tokens import BadToken, Identity

if TYPE_CHECKING:
    from joserfc.jwk import Key

# Only signatures with a private key. With HS256, the published key would do as the secret.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519")
CLOCK_SKEW_S = 60  # by which the provider's clock may be ahead
FETCH_S = 5.0
FETCH_GAP_S = 1.0
MAX_DOCUMENT_BYTES = 1 << 20
MAX_NAME = 256  # characters of a name or a group
MAX_GROUPS = 1000


class OidcOptions(NamedTuple):
    issuer: str = ""
    audience: str = ""
    name_claim: str = "sub"
    groups_claim: str = "groups"
    reviewers: tuple[str, ...] = ()  # groups


class Verified(NamedTuple):
    identity: Identity
    expires_at: float
    key: str  # the thumbprint of the key that signed it


class Issuer:
    """One provider. A token that none of its known keys has signed waits for the next fetch of them, which all such
    tokens share. So a new key works at once, and a flood of bad tokens costs the provider one fetch a second.
    """

    def __init__(self, options: OidcOptions) -> None:
        self.options = options
        self.keys: dict[str, Key] = {}  # by thumbprint
        self._problem = ""  # why the last fetch failed
        self._wanted, self._fetched = trio.Event(), trio.Event()
        _check_url(options.issuer, "--oidc-issuer")

    async def verify(self, token: str) -> Verified:
        """Raises BadToken, or WardnError if the provider's keys are needed and cannot be had."""
        from joserfc import jws
        from joserfc.errors import JoseError

        # Providers add headers of their own, and list hundreds of groups.
        registry = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
        registry.max_header_length = registry.max_payload_length = limits.HEAD_BYTES
        try:
            signed = jws.extract_compact(token.encode(), registry=registry)
            header, claims = signed.headers(), loads(signed.payload)
        except (JoseError, ValueError, TypeError, RecursionError):
            raise BadToken("this token is neither wardn's nor a JWT") from None
        if not (isinstance(header, dict) and isinstance(claims, dict)) or header.get("alg") not in ALGORITHMS:
            raise BadToken(f"a JWT must be signed with one of {', '.join(ALGORITHMS)}")
        expires_at = self._check_claims(claims)

        def signer() -> str:
            for thumbprint, key in self.keys.items():
                with contextlib.suppress(JoseError, ValueError, TypeError):
                    if header.get("kid", key.kid) == key.kid and jws.validate_compact(signed, key, registry=registry):
                        return thumbprint
            return ""

        if not (key := signer()):
            self._wanted.set()
            await self._fetched.wait()
            if not (key := signer()):
                raise WardnError(self._problem) if self._problem else BadToken("no key of the issuer signed this token")
        return Verified(self._identity(claims), expires_at, key)

    async def keep_keys_fresh(self) -> None:
        """While the provider cannot be reached, its last keys stand."""
        while True:
            fetched, self._wanted, self._fetched = self._fetched, trio.Event(), trio.Event()
            try:
                self.keys, self._problem = await self._fetch_keys(), ""
            except WardnError as error:
                told, self._problem = self._problem, f"cannot get the keys of {self.options.issuer}: {error}"
                if told != self._problem:
                    log.warning(self._problem)
            fetched.set()
            await trio.sleep(FETCH_GAP_S)
            with trio.move_on_after(limits.ISSUER_KEYS_S):
                await self._wanted.wait()

    async def _fetch_keys(self) -> "dict[str, Key]":
        from joserfc import jwk
        from joserfc.errors import JoseError

        issuer = self.options.issuer
        about = await _document(issuer.rstrip("/") + "/.well-known/openid-configuration")
        if about.get("issuer") != issuer:
            raise WardnError(f"it calls itself {str(about.get('issuer'))[:200]}, and --oidc-issuer must be just that")
        _check_url(url := str(about.get("jwks_uri")), "its jwks_uri")
        published, keys = (await _document(url)).get("keys"), {}
        for each in published if isinstance(published, list) else ():
            with contextlib.suppress(JoseError, ValueError, TypeError, LookupError):  # a kind that we do not know
                if each["kty"] != "oct" and each.get("use", "sig") == "sig":
                    key = jwk.import_key(each)
                    keys[key.thumbprint()] = key
        return keys

    def _check_claims(self, claims: dict[str, Any]) -> float:
        """Returns when the token expires."""
        options, now = self.options, time.time()
        audiences, expires, begins = claims.get("aud"), claims.get("exp"), claims.get("nbf", 0)
        if claims.get("iss") != options.issuer:
            raise BadToken(f"this token's issuer is not {options.issuer}")
        if options.audience not in (audiences if isinstance(audiences, list) else [audiences]):
            raise BadToken(f"this token's audience is not {options.audience}")
        if not (isinstance(expires, int | float) and isinstance(begins, int | float) and expires < 1e12):
            raise BadToken("this token does not say when it expires")
        if expires <= now:
            raise BadToken("this token has expired")
        if begins > now + CLOCK_SKEW_S:
            raise BadToken("this token is not valid yet")
        if "cnf" in claims:
            raise BadToken("this token is bound to a key, so it is no bearer token")
        return expires

    def _identity(self, claims: dict[str, Any]) -> Identity:
        options = self.options
        name, groups = _claim(claims, options.name_claim), _claim(claims, options.groups_claim) or []
        if not _is_name(name):
            raise BadToken(f"this token's claim {options.name_claim} is missing, or is no name")
        if options.name_claim == "email" and claims.get("email_verified", True) not in (True, "true"):
            raise BadToken("this token's email is not verified")
        # Without its groups, a token would slip past the rules that refuse them.
        if not groups and (_claim(claims, f"_claim_names.{options.groups_claim}") or claims.get("hasgroups")):
            raise BadToken("the issuer left this token's groups out; have it list only those that wardn needs")
        if isinstance(groups, str):
            groups = groups.split() if options.groups_claim in ("scope", "scp") else [groups]
        if not (isinstance(groups, list) and len(groups) <= MAX_GROUPS and all(map(_is_name, groups))):
            raise BadToken(f"this token's claim {options.groups_claim} is no list of up to {MAX_GROUPS} names")
        reviews = any(group in options.reviewers for group in groups)
        return Identity(OIDC_PREFIX + name, "reviewer" if reviews else "agent", tuple(sorted(set(groups))))


def _claim(claims: Any, name: str) -> Any:
    """A claim's own name may have dots, as a URL does. Else they lead into objects."""
    if not isinstance(claims, dict):
        return None
    outer, dot, inner = name.partition(".")
    return claims[name] if name in claims else _claim(claims.get(outer), inner) if dot else None


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME and value.isprintable()


def _check_url(url: str, what: str) -> None:
    import httpx2

    with contextlib.suppress(httpx2.InvalidURL):
        parts = httpx2.URL(url)
        if parts.host and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.host))):
            return
    raise WardnError(f"{what} must be an https:// URL, and {url[:200]} is none")


async def _document(url: str) -> dict[str, Any]:
    from wardn.base.http.client import Broken, Client, TooLarge
    from wardn.base.http.dialing import Unreachable

    try:
        with trio.fail_after(FETCH_S), Client() as client:
            async with await client.send("GET", url, {"accept": "application/json"}) as response:
                if response.status != 200:
                    raise WardnError(f"{url} answered {response.status}")
                return msgspec.json.decode(await response.body(MAX_DOCUMENT_BYTES), type=dict[str, Any])
    except TooLarge:
        raise WardnError(f"{url} is larger than {MAX_DOCUMENT_BYTES >> 20} MB") from None
    except (Unreachable, Broken, trio.TooSlowError, ValueError, OSError, RecursionError) as error:
        raise WardnError(f"{url}: {str(error) or type(error).__name__}") from None
