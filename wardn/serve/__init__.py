"""`wardn serve`: one gate for many agents, over HTTP.

`listener` owns the sockets, `app` decides who may come in, and `routes` says where each path leads.
"""
