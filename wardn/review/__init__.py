"""Deciding held calls: the queue, the websocket protocol, its terminal and page, and jobs' escalations."""
