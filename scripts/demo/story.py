"""The demo's made-up repositories and issues, and what the model answers about each."""

from dataclasses import dataclass, field

from tests.support.fake_model import Call, Hold, Run, Say, Together, Usage, Write
from tests.support.fake_model_steps import Step

UPLOAD = '''"""Sending files to the store."""

from store import Unavailable, put


def upload(name, data):
    return put(name, data)
'''
RETRYING_UPLOAD = '''"""Sending files to the store."""

import time

from store import Unavailable, put

TRIES = 4


def upload(name, data):
    for attempt in range(TRIES):
        try:
            return put(name, data)
        except Unavailable:
            if attempt == TRIES - 1:
                raise
            time.sleep(2**attempt)
'''
REPOSITORIES = {
    "octo/repo": {"upload.py": UPLOAD, "Makefile": "test:\n\t@echo 24 passed\n"},
    "octo/site": {"index.html": "<h1>Octo</h1>\n"},
}
# One session at a time for the site, so that its second issue is queued.
PROFILES = {"site": {"repositories": ["octo/site"], "maxSessions": 1}}
ANSWER_TO_ALL_ELSE = "This demo's model is scripted, so I have nothing more to say."


@dataclass(frozen=True)
class Issue:
    ref: str
    title: str
    stage: str  # where it comes to rest
    prompt: str
    steps: list[Step | Hold] = field(default_factory=list)
    pull_request: dict[str, str] | None = None


def _tokens(thousands: int) -> Usage:
    return Usage(input=thousands * 1000, output=thousands * 40)


def _saying(words: str, step: Step, thousands: int) -> Step:
    return Together([Say(words), step], usage=_tokens(thousands))


_STORES = [
    {"label": "Redis", "description": "Shared by all replicas"},
    {"label": "In memory", "description": "Nothing new to run"},
]
_WHICH_STORE = {"question": "Where should the rate limiter keep its counts?", "header": "Store", "options": _STORES}

ISSUES = [
    Issue(
        "octo/repo#9",
        "Cache the avatars",
        "Closed",
        "Avatars load slowly. Cache them.",
        [Say("Avatars are now cached for a day.", usage=_tokens(110))],
        {"ref": "github:octo/repo#11", "state": "Merged"},
    ),
    Issue(
        "octo/repo#12",
        "Retry failed uploads",
        "InReview",
        "Uploads fail whenever the store restarts. Fix that, and open a pull request.",
        [
            _saying("`upload` gives up at the first error.", Write("retrying.py", RETRYING_UPLOAD), 90),
            Run("git add retrying.py && git mv -f retrying.py upload.py", usage=_tokens(60)),
            Run("git commit -qm 'Retry uploads' && git push", usage=_tokens(70)),
            Say("`upload` now tries **four times**, and waits 1, 2 and 4 seconds in between.", usage=_tokens(80)),
        ],
        {"ref": "github:octo/repo#16", "checks": "Passing"},
    ),
    Issue(
        "octo/repo#21",
        "Fix the flaky login test",
        "NeedsYou",
        "The login test fails about once in ten runs. Find out why.",
        [
            _saying("The test reads the real clock.", Write("clock.py", "def now():\n    return 1_700_000_000\n"), 45),
            _saying("I have given it a fixed one.", Run("make test"), 30),
            Say("The test read the real clock, and now has a fixed one.", usage=_tokens(30)),
        ],
    ),
    Issue(
        "octo/repo#23",
        "Rate-limit the public API",
        "NeedsYou",
        "Limit each client to 100 requests a minute.",
        [Call("AskUserQuestion", {"questions": [_WHICH_STORE]}, usage=_tokens(35)), Say("I will use that.")],
    ),
    Issue(
        "octo/site#4",
        "Add a dark theme",
        "Working",
        "Give the site a dark theme.",
        [_saying("First the colours.", Write("dark.css", "body {\n  background: #111;\n}\n"), 120), Hold()],
    ),
    Issue("octo/site#7", "Mend the broken links", "Queued", "Some links lead nowhere. Mend them."),
    Issue(
        "octo/repo#18",
        "Can we drop Python 3.9?",
        "Idle",
        "Does anything still need Python 3.9?",
        [Say("Nothing does. It can go with the next release.", usage=_tokens(25))],
    ),
]
