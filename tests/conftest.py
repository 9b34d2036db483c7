import json
import random
import uuid

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis mixes in the constants of whichever modules are imported, so a seed alone would not fix the examples.
providers._get_local_constants = lambda: providers._local_constants


def pytest_addoption(parser):
    parser.addoption("--one-variant", metavar="SEED", help="of each test, run only the variant that this seed picks")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if seed := config.getoption("--one-variant"):
        variants = {}
        for item in items:
            variants.setdefault(item.nodeid.partition("[")[0], []).append(item)
        items[:] = [random.Random(f"{seed} {test}").choice(each) for test, each in variants.items()]


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    from tests.support.rig import Rig

    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """This worker's embedded cluster. Whatever the test does to it is undone afterwards."""
    yield shared_rig
    shared_rig.reset()


@pytest.fixture
def repo():
    """A repository that no other test has used: a session's directory outlives its resource."""
    return f"octo/repo{uuid.uuid4().hex[:8]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure shows what loopkeeper logged during the test."""
    report = yield
    if report.failed and call.when == "call" and (rig := item.funcargs.get("rig")):
        for part in ("operator", "receiver", "node-agent", "session-host", "terminal"):
            if lines := rig.log(part)[-30:]:
                text = "\n".join(line.get("text") or json.dumps(line) for line in lines)
                report.sections.append((f"{part} log", text))
    return report
