"""A remote MCP server built on the official SDK, as a process: `python -m tests.support.remote FD`.

/open/mcp is Streamable HTTP in both eras, /old/sse is HTTP+SSE, and /mcp needs a login, for which the SDK's own
authorization server stands at the root and consents to everything.
"""

import contextlib
import json
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path


@contextlib.contextmanager
def sdk_remote():
    """Yields its origin."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "tests.support.remote", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=Path(__file__).parents[2]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


class Authority:
    """Refresh tokens are good once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        from mcp.server.auth.provider import AuthorizationCode, construct_redirect_uri

        code, asked = secrets.token_hex(), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant):
        from mcp.server.auth.provider import AccessToken, RefreshToken
        from mcp.shared.auth import OAuthToken

        access, refresh = secrets.token_hex(), secrets.token_hex()
        about = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_refresh_token(self, client, grant, scopes):
        return await self.exchange_authorization_code(client, grant)


def main():
    import uvicorn
    from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
    from mcp.server.mcpserver import Context, MCPServer
    from starlette.applications import Starlette
    from starlette.routing import Mount

    listener = socket.socket(fileno=int(sys.argv[1]))
    origin, authority = f"http://127.0.0.1:{listener.getsockname()[1]}", Authority()
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        required_scopes=["tools"],
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    plain = MCPServer("open", log_level="ERROR")
    guarded = MCPServer("guarded", log_level="ERROR", auth=auth, auth_server_provider=authority)

    for server in (plain, guarded):

        @server.tool()
        async def count(text: str, ctx: Context) -> str:
            await ctx.report_progress(1, 2)
            return f"{text} has {len(text)}"

        @server.tool()
        def headers(ctx: Context) -> str:
            return json.dumps(dict(ctx.request_context.request.headers))

    @guarded.tool()
    def expire(refresh_tokens_too: bool = False) -> str:
        authority.access.clear()
        if refresh_tokens_too:
            authority.refresh.clear()
        return "expired"

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with plain.session_manager.run(), guarded.session_manager.run():
            yield

    apps = {"/open": plain.streamable_http_app(), "/old": plain.sse_app(), "": guarded.streamable_http_app()}
    app = Starlette(routes=[Mount(path, app) for path, app in apps.items()], lifespan=lifespan)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


if __name__ == "__main__":
    main()
