"""UTF-8 that keeps lone surrogates, which JSON from agents and servers may hold."""


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")
