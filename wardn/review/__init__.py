"""Deciding held calls: the websocket protocol and its clients, grants, the judge and cards."""
