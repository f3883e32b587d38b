import socket


def reserved_port(port=0):
    """A port for a program that is yet to start, or to start again.

    It is left in TIME_WAIT. For a minute, the system then gives it to nobody else, and a server may still ask for it.
    """
    with socket.create_server(("127.0.0.1", port)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]
