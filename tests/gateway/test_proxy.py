"""The proxy. Every host that is asked for is a server of the test's own; other addresses meet only the pure rules."""

import contextlib
import socket
import sys
from ipaddress import ip_address

import pytest

from loopkeeper_agent.gateway.listener import MAX_CONNECTIONS
from loopkeeper_api.host_rules import HostRules, parse_rule
from tests.support.package_index import PackageIndex
from tests.support.waiting import until


@pytest.fixture
def index():
    with PackageIndex() as index:
        index.pages["/"] = ("text/plain", b"the index")
        index.port = int(index.url.rpartition(":")[2])
        yield index


def refused_hosts(inside):
    return counts.refused_hosts if (counts := inside.counts) else []


def tunnel(inside, to):
    connection = inside.connect().sock
    connection.sendall(f"CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n\r\n".encode())
    return connection, connection.recv(4096).decode()


def test_a_host_that_is_not_allowed_is_refused_and_reported_until_it_is_reached(index, session):
    inside = session(allow=["example.invalid"])
    answer = inside.request("GET", f"{index.url}/")
    assert (answer.status, answer.json["message"]) == (403, "loopkeeper: 127.0.0.1 is not in sandbox.network.allow")
    connection, said = tunnel(inside, f"localhost:{index.port}")
    connection.close()
    assert said.startswith("HTTP/1.1 403")
    until(lambda: refused_hosts(inside) == ["127.0.0.1", "localhost"], "both hosts to be reported")

    inside.apply(allow=[f"127.0.0.1:{index.port}"])
    assert inside.request("GET", f"{index.url}/").text == "the index"
    until(lambda: refused_hosts(inside) == ["localhost"], "the host to leave the list")


@pytest.mark.parametrize("rule", ["*", "localhost"])
def test_an_allowed_name_with_a_private_address_is_refused_until_the_address_is_listed(index, session, rule):
    inside = session(allow=[rule])
    answer = inside.request("GET", url := f"http://localhost:{index.port}/")
    assert (answer.status, "localhost has a private address" in answer.text) == (403, True)
    for spelling in ("localhost", "LOCALHOST.", "127.0.0.1", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        connection, said = tunnel(inside, f"{spelling}:{index.port}")
        connection.close()
        assert said.startswith("HTTP/1.1 403"), spelling
    until(lambda: "localhost" in refused_hosts(inside), "the name to be reported")
    inside.apply(allow=[rule, f"127.0.0.1:{index.port}"])
    assert inside.request("GET", url).text == "the index"


def test_a_tunnel_carries_bytes_both_ways_and_ends_with_its_rule(session):
    with socket.create_server(("127.0.0.1", 0)) as server:
        inside = session(allow=[address := f"127.0.0.1:{server.getsockname()[1]}"])
        near, said = tunnel(inside, address)
        with near, server.accept()[0] as far:
            assert said.startswith("HTTP/1.1 200")
            far.settimeout(60)
            near.sendall(b"\x16ping")
            assert far.recv(100) == b"\x16ping"
            far.sendall(b"pong")
            assert near.recv(100) == b"pong"
            inside.apply(allow=[])
            assert near.recv(100) == far.recv(100) == b""


def test_a_session_that_hoards_connections_holds_up_only_itself(index, session):
    greedy, other = (session(allow=[f"127.0.0.1:{index.port}"]) for _ in range(2))
    with contextlib.ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            held.enter_context(tunnel(greedy, f"127.0.0.1:{index.port}")[0] if _ < 3 else greedy.connect().sock)
        assert b"too many connections" in held.enter_context(greedy.connect().sock).recv(200)
        assert other.request("GET", f"{index.url}/").text == "the index"

    def served():
        with contextlib.suppress(OSError):
            return greedy.request("GET", f"{index.url}/").text == "the index"

    until(served, "the session to be served again")


@pytest.mark.long
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_pip_uv_and_npm_install_from_an_allowed_index_and_no_other(session, tmp_path, scheme):
    index, trust = PackageIndex(), {}
    if scheme == "https":
        certificate = index.use_tls(tmp_path)
        trust = dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"], str(certificate))
    index.add_wheel("greet", {"__init__.py": "def main(): print('hello from python')"})
    index.add_npm_package("greet", "console.log('hello from node')")
    env = index.env | trust | {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_CONFIG_FILE": "/dev/null"}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON": sys.executable, "UV_NO_CONFIG": "1"}
    env |= {"PIP_RETRIES": "0", "UV_HTTP_RETRIES": "0", "npm_config_fetch_retries": "0"}
    installs = {
        "pip install --target pip greet && PYTHONPATH=pip pip/bin/greet": "hello from python",
        "uv pip install --target uv greet && PYTHONPATH=uv uv/bin/greet": "hello from python",
        "npm install --prefix npm greet && npm/node_modules/.bin/greet": "hello from node",
    }
    with index:
        inside = session()
        for script in installs:
            inside.run(script, env, ok=False)
        until(lambda: refused_hosts(inside) == ["127.0.0.1"], "the index to be reported")
        assert index.downloads == 0
        inside.apply(allow=[index.url.partition("//")[2]])
        for script, greeting in installs.items():
            assert greeting in inside.run(script, env)


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("pypi.example", ["pypi.example:443", "pypi.example:80"], ["a.pypi.example:443", "xpypi.example:443"]),
        ("*.npm.example", ["a.npm.example:443", "a.b.npm.example:1"], ["npm.example:443", "anpm.example:443"]),
        (" Git.Example.:22 ", ["git.example:22"], ["git.example:443"]),
        ("10.0.0.0/8", ["10.1.2.3:443"], ["11.0.0.1:443", "ten.example:443"]),
        ("[fd00::1]:443", ["fd00::1:443"], ["fd00::1:80", "fd00::2:443"]),
    ],
)
def test_a_rule_allows_only_what_it_names(rule, allowed, refused):
    def allows(target):
        host, _, port = target.rpartition(":")
        return HostRules([rule]).allow_host(host, int(port))

    assert [target for target in allowed + refused if allows(target)] == allowed


def test_the_star_covers_no_address_that_leads_inside():
    private = "0.0.0.0 10.0.0.1 100.100.100.200 127.0.0.2 168.63.129.16 169.254.169.254 172.16.0.1 192.168.0.1"
    private += " 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00:ec2::254 fe80::1"
    public = ["140.82.112.3", "2606:50c0::1", "64:ff9b::8c52:7003"]
    rules = HostRules(["*"])
    assert [each for each in private.split() + public if rules.allow_address(ip_address(each), 443)] == public


@pytest.mark.parametrize("text", ["", "https://pypi.example", "a b", "a.*.example", "*x", "a:0", "a:65536", "a/b"])
def test_a_rule_that_is_no_host_is_an_error(text):
    with pytest.raises(ValueError, match="is not a host; write one like"):
        parse_rule(text)
