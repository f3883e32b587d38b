"""The clients' side of the proxy: sessions, requests, roots and tasks."""
