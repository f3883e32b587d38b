"""The MCP door: client sessions on one side, and an actor for each server on the other.

    async with open_gateway(specs, settings, shared=True) as gateway:
        session = Session(gateway, agent, sink)   # one legacy session, or one stateless modern request
        await session.room()                      # returns at once unless the run or this client has too much open
        session.receive(text, sink)               # a message or a batch; True if the sink gets a reply
        session.close()                           # the client is gone: its holds and running calls are cancelled

A session is a plain object with no task of its own. It learns its era from its first request. Multi-round-trip state
and tasks belong to the agent, so they outlast a stateless session.
"""
