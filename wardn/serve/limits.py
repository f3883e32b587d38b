"""What one gate takes from its clients. docs/deploy.md states each of these."""

BODY_BYTES = 64 << 20
UPLOADING_BYTES = 256 << 20  # all the bodies that one token has under way
UNREAD_BYTES = 128 << 20  # queued on one event stream before its reader is dropped
HEAD_BYTES = 64 << 10

CONNECTIONS = 10_000
OPEN_REQUESTS = 4096  # for each token, event streams included
SESSIONS = 4096  # for each token; the one idle longest makes room

RATE = 2000  # requests a second, for each token
BURST_S = 10  # how many seconds of unused rate a token may save up

HANDSHAKE_S = 10  # TLS
SHOW_TOKEN_S = 2.0  # then a full gate may close the connection for another
IDLE_CONNECTION_S = 75  # longer than clients and load balancers keep theirs, so that they close first
LINGER_S = 2.0  # for a refused client to stop sending
HALF_CLOSE_WITHIN_S = 0.25  # of its request; a client that stops sending later than this has left
HALF_CLOSED_S = 5.0  # then one that shut its sending side counts as gone, since we could not see it leave
STALL_S = 60  # to send a body, or to take the next part of a response
IDLE_SESSION_S = 24 * 3600
JSON_WITHIN_S = 5.0  # then a response becomes an event stream, since clients give up on one that does not begin
KEEPALIVE_S = 15.0
ISSUER_KEYS_S = 60  # between two fetches of an OpenID provider's keys
LAST_RESPONSES_S = 3.0  # to leave, when the gate stops
