"""The real coding agents on both forges, set up for a run."""

import threading
from functools import partial

from tests.chaos import safeguards
from tests.chaos.coders import checks
from tests.chaos.coders.faults import CoderFaults
from tests.chaos.coders.forges import OnGitea, OnGitHub
from tests.chaos.coders.model import Obedient
from tests.chaos.coders.people import HARNESSES, People
from tests.chaos.people import REPO
from tests.support.fake_model import Usage
from tests.support.git_server import GitServer
from tests.support.gitea import Gitea
from tests.support.gitea_repo import GiteaRepo
from tests.support.harness_setup import MODELS, harness_config, model_credentials


def set_up(rig, stack, options):
    """Gives the people, what makes the faults, and what checks."""
    model, server = stack.enter_context(Obedient()), stack.enter_context(GitServer(rig.scratch / "git"))
    model.usage = Usage(input=10_000, output=100)
    gitea = stack.enter_context(Gitea(rig.scratch / "gitea"))
    gitea.lock, repository = threading.Lock(), GiteaRepo(gitea, REPO)
    rig.github.repo(REPO)
    forges = OnGitHub(rig, server), OnGitea(repository, HARNESSES)
    repository.connect(rig)
    rig.set_credentials(**model_credentials(model), GH_TOKEN=server.token)
    harnesses = {
        name: harness_config(kind, permissions=name.rpartition("-")[2], model=MODELS[kind])
        for name, kind in HARNESSES.items()
    }
    sandboxes = options.coders == "sandbox" and options.without != "sandbox"
    config = {
        "harnesses": harnesses,
        "isolation": "sandbox" if sandboxes else "shared",
        "prices": {name: {"input": 3, "output": 15} for name in MODELS.values()},
        "retention": {"stopHarnessAfter": "10s"},
    }
    rig.configure(config | server.config | repository.config(pollInterval="3s", maxMessagesPerHour=1_000_000))
    repository.wait_listed(rig)
    safeguards.make_clock_shiftable(rig)
    people = People(rig, model, forges, options.people or 3, options.seed, strays=options.coders == "sandbox")
    faults = partial(CoderFaults, model=model, gitea=gitea, sandboxes=sandboxes)
    return people, faults, lambda _, last_fault: checks.check_all(rig, model, people, last_fault)
