import random
from collections import Counter, OrderedDict, deque, namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from agentctl.broker import CodecError, Message, decode, encode
from agentctl.broker.protocol.codec import encode_in_pieces
from agentctl.broker.protocol.records import Record

Quote = namedtuple("Quote", "price day")
atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
keys = st.recursive(atoms | st.binary(), lambda inner: st.tuples(inner, inner), max_leaves=3)
values = st.recursive(
    keys,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


@given(values)
def test_plain_values_come_back_with_their_types(value):
    assert repr(decode(encode(value))) == repr(value)


@given(hnp.arrays(hnp.scalar_dtypes(), hnp.array_shapes(min_dims=0, min_side=0, max_side=4)))
def test_arrays_come_back_whole_and_writable(array):
    for view in (array, array.T, array[::2] if array.ndim else array):
        back = decode(encode(view))
        assert (back.dtype, back.shape, back.tobytes()) == (view.dtype, view.shape, view.tobytes())
        assert back.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.5),
        np.float64(0.5),
        np.bool_(True),
        np.str_(""),
        np.zeros(2, [("x", "i4"), ("y", "f8", (2,))]),
        -(2**200),
        {1, (2, 3)},
        frozenset({1}),
        deque([1], maxlen=3),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        Path("a/b"),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Rome")),
        datetime(2027, 1, 5, 1, 2, 3, 4, UTC),
        datetime(2027, 1, 5),
        date(2027, 1, 5),
        time(1, 2),
        timedelta(-1, 2, 3),
        Decimal("1.10"),
        UUID(int=7),
        Message("inform", "a", "b", (1, 2), reply_with="x"),
        torch.arange(6).reshape(2, 3).T,
        torch.arange(6)[::2],
        torch.ones(2, dtype=torch.bfloat16),
        torch.tensor(True),
        torch.zeros(0, 3),
    ],
    ids=repr,
)
def test_other_types_come_back_unchanged(value):
    back = decode(encode(value))
    assert (type(back), repr(back)) == (type(value), repr(value))


def test_generators_go_on_where_they_were():
    draws = {
        np.random.default_rng(1): lambda g: (g.random(), g.spawn(1)[0].random()),
        np.random.Generator(np.random.MT19937(1)): lambda g: g.random(),
        random.Random(1): lambda g: g.random(),
        torch.Generator().manual_seed(1): lambda g: torch.rand(1, generator=g).item(),
    }
    for generator, draw in draws.items():
        draw(generator)
        copy = decode(encode(generator))
        assert draw(copy) == draw(generator)


@pytest.mark.parametrize("value", [object(), np.array([{}]), urlsplit("a"), HTTPStatus.OK, len])
def test_what_would_not_come_back_is_refused(value):
    with pytest.raises(CodecError, match="cannot encode"):
        encode([value])


def test_pieces_are_the_same_bytes_and_lend_large_arrays():
    large = np.arange(40_000.0)
    value = {"a": [large, large[::2], np.arange(3), (large,)], "b": torch.arange(40_000), "c": 1}
    pieces = encode_in_pieces(value)
    assert b"".join(pieces) == encode(value)
    assert any(np.shares_memory(np.frombuffer(piece, "u1"), large) for piece in pieces)


def test_mangled_bytes_are_refused_or_are_a_value_that_can_travel_again():
    rng, refused = np.random.default_rng(0), 0
    samples = [np.eye(2), np.int8(1), np.zeros(1, "i1,f4"), torch.ones(2), (1, {2}), 2**70]
    samples += [deque("a"), Counter("a"), Path("a"), Message("inform", "a", "b"), rng]
    for whole in [bytearray(encode(sample)) for sample in samples] * 300:
        mangled, place = whole.copy(), rng.integers(len(whole))
        mangled[place : place + rng.integers(3)] = rng.bytes(rng.integers(3))
        try:
            value = decode(mangled[: len(whole) - (rng.random() < 0.1)])
        except CodecError:
            refused += 1
        else:
            assert type(decode(encode(value))) is type(value)
    assert 1000 < refused < 3000


def test_nesting_is_limited_both_ways():
    value, data = (), b"\x90"
    for _ in range(2000):
        value, data = (value,), b"\x91" + msgpack.packb(msgpack.ExtType(4, data))
    with pytest.raises(CodecError, match="nested"):
        encode(value)
    with pytest.raises(CodecError, match="nested"):
        decode(data)


@pytest.mark.parametrize("parts", [["|O", [1], bytes(8)], ["<f8", [10**9], bytes(8)], [], 7])
def test_arrays_that_lie_are_refused(parts):
    with pytest.raises(CodecError):
        decode(msgpack.packb(msgpack.ExtType(1, msgpack.packb(parts))))


def test_a_record_is_a_name_and_a_map_that_any_language_can_read():
    data = msgpack.unpackb(encode(Quote(3, date(2027, 1, 5))))
    name, fields = msgpack.unpackb(data.data)
    assert (data.code, name.rpartition(":")[2], fields["price"]) == (17, "Quote", 3)
    assert msgpack.unpackb(fields["day"].data) == "2027-01-05"


@pytest.mark.parametrize("name", ["subprocess:Popen", "http:HTTPStatus", f"{__name__}:HTTPStatus"])
def test_a_record_that_names_a_librarys_class_stays_plain_data(name):
    data = msgpack.packb(msgpack.ExtType(17, msgpack.packb([name, {"name": "OK", "value": 200}])))
    assert (type(decode(data)), decode(data).value, encode(decode(data))) == (Record, 200, data)
