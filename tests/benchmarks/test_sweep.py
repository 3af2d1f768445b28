from benchmarks.sweep.groups import conversions
from benchmarks.sweep.probes import Measure, Probe, Work, measure, ranking
from tests.harness import activity


def test_a_probe_is_measured_only_if_its_pipeline_succeeds():
    failing = Probe("failing", lambda lab, rows: Work([activity("a", "Fail", {"message": "no", "errorCode": "1"})]))

    assert measure("group", next(conversions.probes()), 100).rate > 0
    assert measure("group", failing, 100).error.startswith("RuntimeError")


def test_the_furthest_from_its_peer_or_its_family_comes_first():
    rates = {"fast": ("a", 100, 0), "slow": ("a", 20, 0), "alone": ("b", 1, 0), "behind": ("a", 50, 150)}
    measures = [Measure("g", Probe(name, None, family), *rest) for name, (family, *rest) in rates.items()]

    rows = [line.split() for line in ranking(measures).splitlines()[1:3]]

    assert [(row[0], row[3], row[-1]) for row in rows] == [("5.0x", "slow", "fast"), ("3.0x", "behind", "peer")]
