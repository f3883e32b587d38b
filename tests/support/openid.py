"""A real OpenID provider. `clients` maps each name to its tokens' further `claims`, their `seconds` and their `alg`."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from joserfc import jwk

from tests.support.npm import npm_folder

PACKAGE = "oidc-provider@9.16.1"
SECRET = "a secret that only these tests use, 0123456789"


def new_key(kind="RSA", size=2048):
    return jwk.generate_key(kind, size, auto_kid=True)


class Provider:
    def __init__(self, clients, keys=None):
        self.clients, self.keys, self.port = clients, keys or [new_key()], 0

    def start(self):
        """Again after a stop, on the same port. The first of `keys` that fits signs."""
        module = npm_folder(PACKAGE, PACKAGE) / "node_modules" / "oidc-provider" / "lib" / "index.js"
        keys = [key.as_dict(private=True) for key in self.keys]
        settings = json.dumps({"port": self.port, "keys": keys, "clients": self.clients, "secret": SECRET})
        command = ["node", Path(__file__).with_name("openid_provider.mjs"), module, settings]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.issuer = next(line.split()[1] for line in self._process.stdout if line.startswith("issuer "))
        self.port = urlsplit(self.issuer).port
        return self

    def stop(self):
        self._process.kill()
        self._process.communicate()

    def token(self, client, audience):
        form = {"grant_type": "client_credentials", "resource": audience}
        response = httpx2.post(f"{self.issuer}/token", data=form, auth=(client, SECRET), trust_env=False)
        assert response.status_code == 200, response.text
        return response.json()["access_token"]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
