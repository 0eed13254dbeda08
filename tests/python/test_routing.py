import json

import numpy as np
import pytest

import headrace
from headrace import Read, Write
from support import SIZE, fails, random_bytes, run_script

SMALL_ON_POSIX = [{"memory": "host", "max_size": "64KiB", "transports": ["posix"]}]


def transport_of(path, size=4096, **settings):
    with headrace.Engine(**settings) as engine:
        return engine.open(path, cache="bypass").read(bytearray(size)).result(0).transport


@pytest.fixture
def best(path):
    transport = transport_of(path)
    if transport == "posix":
        pytest.skip("posix is the only transport that works here")
    return transport


@pytest.mark.parametrize(
    "routes",
    [
        SMALL_ON_POSIX,
        json.dumps(SMALL_ON_POSIX),
        ({"max_size": np.int64(65536), "transports": "posix"},),
    ],
)
def test_a_rule_routes_the_requests_that_it_matches(path, best, routes):
    assert transport_of(path, 65536, routes=routes) == "posix"
    assert transport_of(path, 65537, routes=routes) == best


def test_a_keyword_comes_before_the_environment_and_that_before_the_file(
    path, best, tmp_path, monkeypatch
):
    config = tmp_path / "settings.json"
    config.write_text('{"transports": ["posix"]}')
    assert transport_of(path, config=config) == "posix"
    monkeypatch.setenv("HEADRACE_TRANSPORTS", best)
    assert transport_of(path, config=config, transports=None) == best
    assert transport_of(path, config=config, transports="posix") == "posix"


@pytest.mark.parametrize(
    "settings",
    [
        {"transports": [1]},
        {"routes": [{"size": 1, "transports": ["posix"]}]},
        {"routes": [{"transports": {"posix"}}]},
        {"routes": {"transports": ["posix"]}},
        {"staging": 1.5},
        {"metrics": "sometimes"},
        {"log": "everything"},
        {"trace": 3},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with fails("invalid_argument", *settings):
        headrace.Engine(**settings)


def test_explain_foretells_the_route_and_moves_nothing(path, best, data):
    with headrace.Engine(routes=SMALL_ON_POSIX) as engine:
        disk = engine.open(path, "r+", cache="bypass")
        memory = headrace.empty(SIZE)
        small = engine.explain(Read(disk, memory[1:4097]))
        large = engine.explain(Write(disk, memory))
        assert bytes(memory) == bytes(SIZE) and path.read_bytes() == data
        with fails("out_of_range"):
            engine.explain(Read(disk, memory, 1))
        with fails("invalid_argument", "Read or Write"):
            engine.explain(disk)
    assert (small.segment, small.memory, small.transport) == (str(path), "host", "posix")
    assert (large.transport, large.staged) == (best, False)
    assert small.staged == (small.buffering == "none")
    assert [each.transport for each in small.route if not each.passed_over_because] == ["posix"]
    for text in (str(path), small.rule, *(each.passed_over_because for each in small.route)):
        assert text in str(small)


def test_explain_leaves_a_parameter_alone(torch, engine, disk):
    weight = torch.nn.Parameter(torch.ones(4))
    loss = (weight * weight).sum()
    engine.explain(Read(disk, weight))
    loss.backward()
    assert weight.grad.tolist() == [2.0] * 4


def test_diagnose_ends_beside_the_cufile_that_pytorch_loads(torch, tmp_path):
    script = """
        import os, torch, headrace
        os.chdir(sys.argv[1])
        print(*(each.name for each in headrace.diagnose()))
    """
    assert "cufile" in run_script(script, tmp_path).stdout.split()
    assert not list(tmp_path.iterdir())


def test_metrics_agree_in_all_three_forms(engine, tmp_path):
    parser = pytest.importorskip("prometheus_client.parser")
    name = str(tmp_path / 'a "quoted"\\ näme\n')
    disk = engine.open(name, "w", size=SIZE)
    disk.write(random_bytes(5000, seed=1)).wait()
    disk.readv(bytearray(300), [0, 1000, 2000], 100, [0, 100, 200]).wait()
    engine.close()

    metrics = engine.metrics()
    assert json.loads(engine.metrics(format="json")) == metrics
    counted = {
        each["op"]: (each["segment"], each["requests"], each["bytes"])
        for each in metrics["series"]
        if each["requests"]
    }
    assert counted == {"read": (name, 3, 300), "write": (name, 1, 5000)}

    families = parser.text_string_to_metric_families(engine.metrics("prometheus"))
    samples = [sample for family in families for sample in family.samples]

    def total(metric, **labels):
        wanted = (labels | {"segment": name}).items()
        return sum(s.value for s in samples if s.name == metric and wanted <= s.labels.items())

    assert total("headrace_bytes_total", op="write") == 5000
    assert total("headrace_latency_seconds_count", op="read") == 3
    assert total("headrace_latency_seconds_bucket", op="read", le="+Inf") == 3
    with fails("invalid_argument", "prometheus"):
        engine.metrics("xml")


def test_metrics_can_be_turned_off(path):
    with headrace.Engine(metrics=False) as engine:
        engine.open(path).read(bytearray(1)).wait()
        assert engine.metrics()["series"] == []


def test_a_trace_names_the_segment(path, tmp_path):
    transport_of(path, trace=tmp_path / "trace.json")
    assert str(path) in json.dumps(json.loads((tmp_path / "trace.json").read_text()))


def test_logging_is_quiet_unless_asked_for(path, capfd):
    transport_of(path)
    assert capfd.readouterr().err == ""
    transport_of(path, log="info")
    assert str(path) in capfd.readouterr().err
