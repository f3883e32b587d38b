"""The MCP door: many client sessions on one side, many servers on the other, and the governor between them.

    async with open_gateway(specs, settings, shared=True) as gateway:   # wardn.proxy.gateway
        session = gateway.session(agent, outlet)    # one legacy session, or one stateless modern request
        await session.room()                        # returns at once unless this client has too much open
        session.receive(text, stream)               # a message or a batch; True if `stream` gets a reply
        session.close()                             # the client is gone: its holds and running calls are cancelled

`open_gateway` opens the run too (`gateway.governor`), and on leaving ends the run before it stops the servers;
`await gateway.drain()` first lets running calls finish. `shared` says that several clients may come.

A session is a plain object with no task of its own. It learns its era from its first request, and `session.version`
is then the agreed revision. Multi-round-trip state and tasks belong to the agent, so they outlast a stateless session.
"""
