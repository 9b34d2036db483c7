"""Reading a part's metrics as Prometheus would."""

from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families


def metric(rig, part, name, **labels):
    """The sum of the samples that have these labels."""
    with urlopen(rig.metrics_url(part)) as reply:
        samples = [s for family in text_string_to_metric_families(reply.read().decode()) for s in family.samples]
    return sum(s.value for s in samples if s.name == f"loopkeeper_{name}" and labels.items() <= s.labels.items())
