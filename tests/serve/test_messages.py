"""Odd, large and broken messages, with HTTP on both sides of the gate. Most tests are the stdio proxy's."""

import pytest

from tests.proxy.test_messages import (  # noqa: F401
    DENY,
    raw_reply,
    test_a_batch_is_judged_call_by_call,
    test_a_cancellation_reaches_only_its_server_under_that_servers_id,
    test_a_huge_result_arrives_whole,
    test_an_unusable_result_fails_its_call_alone,
    test_each_reply_has_its_own_id_and_type,
    test_meta_and_unknown_fields_pass_both_ways,
    test_text_written_one_byte_at_a_time,
    test_two_servers_questions_each_get_their_own_answer,
)
from tests.support.client import allow_all, text_of
from tests.support.http_server import scripted_remote
from tests.support.serve import Served


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("messages")
    with (
        scripted_remote("--log", folder / "a.log", "--page", 7) as a,
        scripted_remote("--log", folder / "b.log", "--only", "ask", "sleep", "raw", "--version", "2024-11-05") as b,
        Served(folder, {"a": a, "b": b | {"prefix": "b"}}, policy=allow_all(DENY)) as gate,
        gate.bridge(gate.token("ada"), capabilities={"elicitation": {}}) as client,
    ):
        client.folder = folder
        yield client.start()


@pytest.mark.parametrize("tool", ["raw", "b__raw"])
@pytest.mark.parametrize(("value", "expected"), [(r'"\ud83d"', "\ud83d"), ("NaN", None), ('"\xff"', "\ufffd")])
def test_results_that_strict_parsers_refuse(client, tool, value, expected):
    assert client.call(tool, latin1=f'{{"id":$ID,"result":{{"content":[],"odd":{value}}}}}')["odd"] == expected


def test_a_reply_over_the_size_limit_fails_its_call_alone(client):
    assert "larger than 64 MB" in text_of(client.call("big", size=65 << 20))
    assert text_of(client.call("echo")) == "{}"
