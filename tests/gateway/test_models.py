"""The model APIs through the gateway: the key, the count, the budget and a stop."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopkeeper_agent.gateway.access import access
from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.gateway.usage import UsageReader
from loopkeeper_agent.harness.reading import Tokens
from loopkeeper_api.config import Price
from tests.support.fake_model import FakeModel, Hold, Refuse, Usage
from tests.support.gateway import Inside
from tests.support.waiting import until

KEY = "sk-dummy-key-for-the-fake-model"
PRICES = {"large": Price.model_validate({"input": 10, "cachedInput": 1, "output": 50})}
PATHS = {"anthropic": "/anthropic/v1/messages", "openai": "/openai/v1/responses"}
both = pytest.mark.parametrize("provider", PATHS)


@pytest.fixture
def model(credentials):
    with FakeModel() as model:
        credentials(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)
        credentials(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=f"{model.url}/v1")
        model.usage = Usage(input=20_000, cached=100_000, output=2000)  # 40 cents
        yield model


def question(text="hello"):
    said = [{"role": "user", "content": text}]
    return {"model": "large", "stream": True, "messages": said, "input": said, "tools": [{"name": "Bash"}]}


def ask(inside, provider="anthropic", text="hello"):
    return inside.request("POST", PATHS[provider], question(text))


def counted(inside, cost):
    return until(lambda: (counts := inside.counts) and counts.cost_usd == pytest.approx(cost) and counts, f"${cost}")


@both
def test_requests_are_signed_and_counted_until_the_budget_is_spent(model, session, provider):
    inside = session(budget=1, spent=0.3, prices=PRICES)
    assert KEY not in inside.run("env; cat ~/.gitconfig ~/.config/gh/*")
    answers = [ask(inside, provider) for _ in range(3)]
    assert [answer.status for answer in answers] == [200, 200, 403]
    assert "Done." in answers[1].text
    assert "has spent its $1.00 budget" in answers[2].json["error"]["message"]
    assert [request.key for request in model.requests] == [KEY, KEY]
    counts = counted(inside, 1.1)
    assert (counts.input_tokens, counts.cached_tokens, counts.output_tokens) == (40_000, 200_000, 4000)

    assert ask(session(budget=1, prices=PRICES), provider).status == 200
    inside.apply(budget=2)
    assert ask(inside, provider).status == 200


def test_what_was_spent_outlives_the_socket(model, gateway_host):
    for status in (200, 403):
        with Inside(gateway_host, "resumed", budget=0.4, prices=PRICES) as inside:
            assert ask(inside).status == status


@both
def test_a_stop_ends_the_request_in_flight_and_lets_no_other_through(model, session, provider):
    inside = session(prices=PRICES)
    model.on("slowly", turn := Hold())
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, inside, provider, "slowly")
        assert turn.reached.wait(60)
        inside.apply(running=False)
        answers = [slow.result(60), ask(inside, provider)]
    assert [(each.status, each.json["message"]) for each in answers] == 2 * [
        (403, "loopkeeper: the session is not running")
    ]
    inside.apply(running=True, hold="the day's budget is spent")
    assert "the day's budget is spent" in ask(inside, provider).text
    assert len(model.requests) == 1


def test_a_request_that_began_before_a_stop_is_not_sent_after_it(model, session):
    inside, body = session(), json.dumps(question()).encode()
    with contextlib.closing(inside.connect()) as connection:
        connection.request("POST", PATHS["anthropic"], body[:-1], {"Content-Length": str(len(body))})
        inside.apply(running=False)
        connection.send(body[-1:])
        assert connection.getresponse().status == 403
    assert not model.requests


def test_hanging_up_early_is_not_free_and_a_refusal_by_the_provider_is(model, session):
    inside = session(prices=PRICES)
    model.on("badly", Refuse(529, "Overloaded"))
    assert ask(inside, text="badly").status == 529
    model.on("slowly", turn := Hold())
    with contextlib.closing(inside.connect()) as connection:
        connection.request("POST", PATHS["anthropic"], body := json.dumps(question("slowly" * 10_000)))
        assert turn.reached.wait(60)
    counted(inside, len(body) // 4 * 10 / 1e6)


def test_a_model_with_no_price_still_uses_up_the_budget_and_is_named(model, session):
    inside = session(budget=0.01)
    assert [ask(inside).status for _ in range(2)] == [200, 403]
    assert counted(inside, 0.04).unpriced_models == ["large"]


def test_the_key_signs_nothing_but_inference(model, session):
    inside = session()
    for method, path, body, status in [
        ("POST", "/anthropic/v1/messages/batches", {}, 403),
        ("GET", "/anthropic/v1/organizations/api_keys", None, 403),
        ("GET", "/openai/v1/responses", None, 403),
        ("POST", "/openai/v1/files", {}, 403),
        ("POST", "/openai/v1/responses/../files", {}, 400),
        ("POST", "/openai/v1/responses", question() | {"background": True}, 403),
        ("POST", "/openai/v1/responses", b"[", 400),
    ]:
        assert inside.request(method, path, body).status == status, path
    assert inside.request("POST", PATHS["anthropic"], b"", {"Content-Length": str(2**26)}).status == 413
    assert not model.requests + model.strays


def test_a_base_url_may_name_the_version_and_a_bad_one_is_named(model, session):
    assert ask(session(settings={"ANTHROPIC_BASE_URL": f"{model.url}/v1/"})).status == 200
    refused = ask(session(settings={"ANTHROPIC_BASE_URL": model.url.removeprefix("http://")}))
    assert (refused.status, "ANTHROPIC_BASE_URL must be an http" in refused.text) == (403, True)


def test_a_profile_signs_with_its_own_key_and_others_cannot(model, session, credentials, gateway_host):
    credentials(TEAM_KEY="the-team's")
    assert ask(session(keys={"ANTHROPIC_API_KEY": "TEAM_KEY"})).status == 200
    refused = ask(session(withheld=["ANTHROPIC_API_KEY"]))
    assert (refused.status, "have none of ANTHROPIC_AUTH_TOKEN" in refused.text) == (401, True)
    assert [request.key for request in model.requests] == ["the-team's"]


def test_a_sandbox_loses_the_keys_that_the_gateway_signs_with_and_keeps_any_other():
    policy = Policy(socket="", keys={"GH_TOKEN": "TEAM_TOKEN"})

    def environment(*names):
        given = access(policy, names, 1, "")
        return {name: "real" for name in names if name not in given.unset} | given.env

    signed = environment("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GH_TOKEN", "TEAM_TOKEN", "GH_APP_KEY")
    assert "real" not in signed.values()
    assert signed["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:1/anthropic"
    bedrock = environment("AWS_BEARER_TOKEN_BEDROCK")
    assert (bedrock["AWS_BEARER_TOKEN_BEDROCK"], bedrock["HTTPS_PROXY"]) == ("real", "http://127.0.0.1:1")
    assert "ANTHROPIC_BASE_URL" not in bedrock


def test_a_provider_with_its_own_key_is_reached_through_the_proxy_even_after_a_stop(model, session):
    inside = session(allow=[model.url.removeprefix("http://")], running=False)
    answer = inside.request("POST", f"{model.url}/v1/messages", question(), {"x-api-key": "its own"})
    assert (answer.status, [request.key for request in model.requests]) == (200, ["its own"])


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(
    ("stream", "answer"),
    [
        (False, '{"usage": {"input_tokens": 5, "cache_read_input_tokens": 7, "output_tokens": 3}}'),
        (
            True,
            'data: {"usage": null}\r\n\r\ndata: {"usage": {"prompt_tokens": 12, "completion_tokens": 3, '
            '"prompt_tokens_details": {"cached_tokens": 7}}}\r\n\r\ndata: [DONE]\r\n\r\n',
        ),
    ],
)
def test_usage_is_read_however_the_answer_is_cut_up(stream, answer, size):
    reader = UsageReader(stream=stream)
    for start in range(0, len(answer), size):
        reader.feed(answer[start : start + size].encode())
    assert (reader.tokens, reader.complete) == (Tokens(input=5, cached=7, output=3), True)
