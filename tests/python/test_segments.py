import errno
import os
import pickle
import random

import pytest

import headrace
from support import SIZE, fails, random_bytes


def test_a_new_file_is_written_flushed_and_read_back(engine, tmp_path):
    written = random_bytes(10_000, seed=1)
    with engine.open(tmp_path / "new", "w", size="16 KiB") as disk:
        assert (disk.size, disk.name) == (16384, str(tmp_path / "new"))
        assert disk.write(written, offset=123).wait() is None
        disk.flush()
        back = bytearray(len(written))
        disk.read(back, 123).wait()
    assert back == written
    assert (tmp_path / "new").read_bytes() == (bytes(123) + written).ljust(16384, b"\0")


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path, "file://{}".format])
def test_a_name_is_text_bytes_a_path_or_a_url(engine, path, data, spell):
    back = bytearray(100)
    engine.open(spell(path)).read(back, offset="4KiB").wait()
    assert back == data[4096:4196]


def test_a_name_that_is_not_utf8_survives_in_names_and_errors(engine, tmp_path):
    name = os.fsdecode(os.fsencode(tmp_path) + b"/\xff\xfe")
    with fails("not_found", name):
        engine.open(name)
    disk = engine.open(name, "w", size=1)
    assert disk.name == disk.info().name == name
    assert name in repr(disk)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (None, {}),
        (3, {}),
        ("a\0b", {}),
        ("x", {"mode": "a"}),
        ("x", {"cache": "never"}),
        ("x", {"mode": "w"}),
        ("x", {"mode": "w", "size": -1}),
        ("x", {"mode": "w", "size": 1.5}),
        ("x", {"mode": "w", "size": "many"}),
    ],
)
def test_a_bad_open_is_refused_and_makes_nothing(engine, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    with fails("invalid_argument"):
        engine.open(name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", [{"transports": ["pigeon"]}, {"staging": "1k"}, {"threads": -1}, {"threads": 2**40}]
)
def test_a_bad_engine_option_is_refused(options):
    with fails("invalid_argument"):
        headrace.Engine(**options)


def test_the_chosen_transport_serves_and_is_named(path, data):
    with headrace.Engine(transports=["posix"], staging="4MiB", threads=1) as engine:
        disk = engine.open(path, cache="bypass")
        back = bytearray(SIZE - 1)
        (result,) = disk.read(back, 1).results()
        info = disk.info()
    assert back == data[1:]
    assert (result.ok, result.bytes, result.transport) == (True, SIZE - 1, "posix")
    assert (info.kind, info.size, info.transport) == ("file", SIZE, "posix")
    assert info.alignment == disk.alignment
    assert [choice.transport for choice in info.route] == ["posix"]
    assert "transport='posix'" in repr(info)


def test_nothing_is_overwritten_unless_asked(engine, path, data):
    with fails("read_only"):
        engine.open(path).write(b"x")
    with fails("has_data"):
        engine.open(path, "w", size=10)
    assert path.read_bytes() == data
    engine.open(path, "w", size=10, overwrite=True).close()
    assert path.read_bytes() == bytes(10)


def test_strict_alignment_refuses_what_would_be_bounced(engine, path):
    disk = engine.open(path, strict_alignment=True, cache="bypass")
    if disk.alignment == 1:
        pytest.skip("this file system has no direct I/O")
    with fails("misaligned"):
        disk.read(headrace.empty(4096), 1)


@pytest.mark.parametrize(
    ("offset", "code"),
    [
        (-1, "invalid_argument"),
        (0.0, "invalid_argument"),
        (SIZE, "out_of_range"),
        (2**64 - 1, "out_of_range"),
        (2**64, "out_of_range"),
    ],
)
def test_a_bad_offset_is_refused_before_any_io(disk, path, data, offset, code):
    with fails(code, path.name):
        disk.write(b"x", offset)
    assert path.read_bytes() == data


def test_resize_grows_with_zeros_and_shrinks(disk, path, data):
    disk.resize(100)
    disk.resize("1k")
    assert (disk.size, path.read_bytes()) == (1024, data[:100] + bytes(924))


def test_discard_zeroes_its_range_and_nothing_else(disk, path, data):
    disk.discard(100, "8k")
    assert disk.info().discard_zeroes
    assert path.read_bytes() == data[:100] + bytes(8192) + data[8292:]
    with fails("out_of_range"):
        disk.discard(SIZE, 1)


def test_a_volume_stripes_over_its_members(engine, tmp_path, data):
    stripe = 1 << 20
    members = [tmp_path / "a", tmp_path / "b"]
    for member in members:
        engine.open(member, "w", size=2 * stripe).close()
    name = headrace.create_volume(tmp_path / "both.json", members, stripe="1MiB")
    with engine.open(name, "r+") as volume:
        volume.write(data).wait()
        info = volume.info()
    assert (info.kind, info.stripe) == ("volume", stripe)
    assert [member.size for member in info.members] == [2 * stripe] * 2
    assert members[1].read_bytes() == data[stripe : 2 * stripe] + data[3 * stripe :]
    with fails("has_data"):
        headrace.create_volume(tmp_path / "both.json", members)
    with fails("invalid_argument", "list of names"):
        headrace.create_volume(tmp_path / "both.json", str(members[0]), overwrite=True)


def test_overlap_is_seen_through_another_name(engine, disk, path, tmp_path):
    (tmp_path / "link").symlink_to(path)
    assert disk.overlaps(engine.open(tmp_path / "link"))
    assert not disk.overlaps(engine.open(tmp_path / "other", "w", size=1))


def test_what_is_closed_refuses_io_and_closes_again(engine, disk, path):
    other = engine.open(path)
    other.close()
    other.close()
    with fails("invalid_argument", "closed"):
        other.read(bytearray(1))
    engine.close()
    for use in (lambda: disk.read(bytearray(1)), disk.flush, lambda: engine.open(path)):
        with fails("invalid_argument", "closed"):
            use()


def test_a_registered_buffer_is_held_until_it_is_unregistered(engine, path, data):
    buffer = bytearray(SIZE)
    engine.register(buffer)
    engine.register(buffer)
    engine.open(path, cache="bypass").read(buffer).wait()
    assert buffer == data
    with pytest.raises(BufferError):
        buffer.clear()
    engine.unregister(buffer)
    with fails("not_found"):
        engine.unregister(buffer)
    engine.register(buffer)
    engine.close()
    buffer.clear()


def test_an_error_has_its_errno_and_survives_pickling(engine, tmp_path):
    with pytest.raises(headrace.Error) as caught:
        engine.open(tmp_path / "missing")
    assert (caught.value.code, caught.value.errno) == ("not_found", errno.ENOENT)
    assert not isinstance(caught.value, TimeoutError)
    for error in (caught.value, headrace.TimedOut("timed_out", "too late")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.code, copy.errno) == (type(error), error.code, error.errno)
        assert str(copy) == str(error) == error.args[0]


def test_checksums_continue_and_combine(data):
    assert headrace.crc32c(b"123456789") == 0xE3069283
    cut = random.Random(1).randrange(SIZE)
    first, second = headrace.crc32c(data[:cut]), headrace.crc32c(data[cut:])
    assert headrace.crc32c(data[cut:], first) == headrace.crc32c(data)
    assert headrace.crc32c_combine(first, second, SIZE - cut) == headrace.crc32c(data)


def test_sizes_are_read_and_written_as_people_type_them():
    assert headrace.parse_size("1.5 GiB") == 3 << 29
    assert headrace.format_size(3 << 29) == "1.5 GiB"


def test_diagnose_finds_the_transport_that_works_everywhere():
    assert ("transport", "posix", True) in [(d.kind, d.name, d.usable) for d in headrace.diagnose()]
