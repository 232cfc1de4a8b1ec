"""HTTP/1.1 itself, spoken on a bare socket."""

import http.client
import socket
import time
from contextlib import contextmanager
from itertools import pairwise
from urllib.parse import urlsplit

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.e2e.customers import train_on_array

POST = b"POST /v1/models/c-array/predict HTTP/1.1\r\nhost: localhost\r\n"
LAST = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"
# As Java's HttpClient and `curl --http2` send it.
UPGRADE = (
    b"connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
)


@pytest.fixture(scope="module")
def connect(server, bp):
    train_on_array(bp, "c-array")
    url = urlsplit(server.http_url)

    @contextmanager
    def connect():
        with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection

    return connect


def prediction_request(rows, offers_upgrade=False, is_chunked=False):
    body = orjson.dumps([[0.5, 1, 2, 3]] * rows)
    head = POST + UPGRADE if offers_upgrade else POST
    if is_chunked:
        return b"%btransfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (head, len(body), body)
    return b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body)


def read_to_end(connection):
    with connection.makefile("rb") as replies:
        return replies.read()


def read_reply(connection, method="POST"):
    reply = http.client.HTTPResponse(connection, method=method)
    reply.begin()
    return reply.status, reply.read()


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 9000]), st.booleans(), st.booleans()), min_size=1, max_size=6
    ),
    st.lists(st.integers(0, 1000), max_size=4),
)
def test_requests_are_answered_in_order_however_they_are_framed_and_cut(connect, requests, cuts):
    sent = b"".join(prediction_request(*request) for request in requests) + LAST
    with connect() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        for start, end in pairwise([0, *sorted(cut for cut in cuts if cut < len(sent)), None]):
            connection.sendall(sent[start:end])
            time.sleep(0.003)
        *replies, last = read_to_end(connection).split(b"HTTP/1.1 ")[1:]
    answers = [orjson.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies]
    assert [len(answer.get("predictions", ())) for answer in answers] == [rows for rows, *_ in requests]
    assert last.endswith(b"ok\n")


def test_a_request_that_offers_an_upgrade_keeps_its_body(connect):
    with connect() as connection:
        connection.sendall(prediction_request(3, offers_upgrade=True))
        status, body = read_reply(connection)
    assert status == 200
    assert len(orjson.loads(body)["predictions"]) == 3


def test_a_caller_that_expects_100_continue_is_told_to_send_its_body(connect):
    with connect() as connection:
        connection.sendall(POST + b"expect: 100-continue\r\ncontent-length: 11\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"[[0,1,2,3]]")
        assert read_reply(connection)[0] == 200


def test_a_refusal_before_an_expected_body_closes_the_connection(connect):
    with connect() as connection:
        connection.sendall(POST + b"expect: 100-continue\r\ncontent-length: 999999999\r\n\r\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 413 ")


def test_the_unread_body_of_a_refused_request_is_skipped(connect):
    refused = prediction_request(20_000).replace(b"/predict", b"/predict?unknown=1")
    with connect() as connection:
        connection.sendall(refused + LAST)
        replies = read_to_end(connection)
    assert replies.startswith(b"HTTP/1.1 400 ")
    assert replies.endswith(b"ok\n")


def test_a_reply_to_head_has_no_body(connect):
    with connect() as connection:
        connection.sendall(LAST.replace(b"GET", b"HEAD"))
        reply = read_to_end(connection)
    assert b"content-length: 3\r\n" in reply
    assert reply.endswith(b"\r\n\r\n")


def test_an_http_1_0_connection_ends_with_its_reply(connect):
    with connect() as connection:
        connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert read_to_end(connection).endswith(b"\r\n\r\nok\n")


@pytest.mark.parametrize(
    "sent",
    [
        b"not HTTP\r\n\r\n",
        b"CONNECT localhost:80 HTTP/1.1\r\nhost: localhost\r\n\r\n",
        POST + b"content-length: 2\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
        POST + UPGRADE + b"content-length: 2\r\ncontent-length: 3\r\n\r\n[]",
    ],
)
def test_a_malformed_request_is_refused_and_ends_the_connection(connect, sent):
    with connect() as connection:
        connection.sendall(sent)
        reply = read_to_end(connection)
    assert reply.startswith(b"HTTP/1.1 400 ")
    assert reply.count(b"HTTP/1.1 ") == 1
