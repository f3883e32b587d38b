"""The servers' side of the proxy: the actor of each server, with its connections and open requests."""
