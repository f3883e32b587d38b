"""The servers' side of the proxy: the actor of each server, and the catalog of their tools."""
