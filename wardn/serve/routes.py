"""Where each path leads, and who may go there.

A handler gets a `GateRequest`: `caller.name` is the token's, `service.run` the run, `await body()` reads and
`await respond(200, json)` answers. It refuses by raising `Refusal`, and is cancelled if its token is revoked.
"""

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from wardn.serve import discovery, hook_route, mcp_routes, metrics, reviewers
from wardn.serve.state import GateRequest


class Route(NamedTuple):
    who: Literal["agent", "reviewer", "operator", "anyone"]  # an operator is on this machine, or has any token
    handler: Callable[[GateRequest], Awaitable[None]]


ROUTES: dict[str, dict[str, Route]] = {
    "/mcp": {
        "POST": Route("agent", mcp_routes.post),
        "GET": Route("agent", mcp_routes.listen),
        "DELETE": Route("agent", mcp_routes.end_session),
    },
    "/sse": {"GET": Route("agent", mcp_routes.open_sse)},
    "/messages": {"POST": Route("agent", mcp_routes.post_sse)},
    "/hook": {"POST": Route("agent", hook_route.post)},
    "/review": {"WEBSOCKET": Route("reviewer", reviewers.converse)},
    "/healthz": {"GET": Route("anyone", metrics.health), "HEAD": Route("anyone", metrics.health)},
    "/metrics": {"GET": Route("operator", metrics.report)},
    **{discovery.PATH + path: {"GET": Route("anyone", discovery.metadata)} for path in ("", *discovery.RESOURCES)},
}
