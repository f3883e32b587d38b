"""Remote servers: Streamable HTTP and HTTP+SSE."""
