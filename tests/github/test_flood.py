import http.client
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.github_flow import fenced
from tests.support.waiting import until

ITEMS = (1, 15)


@pytest.mark.long
def test_400_comments_arrive_once_while_the_receiver_is_killed(rig, flow, repo):
    def send(numbered):
        position, webhook = numbered
        if position == 40:
            rig.kill("receiver")
        try:
            return webhook.send(rig.webhook_url, rig.webhook_secret).status == 200
        except (OSError, http.client.HTTPException):
            return False

    def heard(number):
        return [words for text in flow.echo(number).messages[1:] for words in fenced(text)]

    flow.configure(pollInterval="1h", maxMessagesPerHour=1000)
    until(lambda: rig.github.seen("GET", "/pulls$"), "the first poll")
    for number in ITEMS:
        flow.send(rig.github.label(repo, number))
    wanted = {number: [f"comment {n} for {number}" for n in range(200)] for number in ITEMS}
    comments = [(number, wanted[number][n]) for n in range(200) for number in ITEMS]
    accepted = []
    with ThreadPoolExecutor(20) as pool:
        for start in range(0, 400, 100):
            rig.wait_ready()
            batch = comments[start : start + 100]
            answers = pool.map(send, enumerate([rig.github.comment(repo, *comment) for comment in batch]))
            accepted += [comment for comment, stored in zip(batch, answers, strict=True) if stored]
    assert 0 < len(accepted) < 400
    for number in ITEMS:
        promised = {text for to, text in accepted if to == number}
        until(lambda n=number, promised=promised: promised <= set(heard(n)), "all that got a 2xx")

    rig.wait_ready()
    flow.configure(pollInterval="500ms", maxMessagesPerHour=1000)
    until(lambda: sum(len(heard(number)) for number in ITEMS) >= 400, "the poller to bring the rest")
    flow.wait_polls()
    for number in ITEMS:
        assert sorted(heard(number)) == flow.said(number) == sorted(wanted[number])
