"""The entries of sandbox.network.allow, and which hosts and addresses they let through. Pure."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address

HOST_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?")
# Azure's host services have an address that looks public. The others lead to IPv4 addresses of any kind.
_NOT_PUBLIC = [ip_network(each) for each in ("168.63.129.16/32", "192.0.0.0/24", "2002::/16", "2001::/32")]
_GLOBAL_UNICAST, _NAT64 = IPv6Network("2000::/3"), IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class Rule:
    target: str | IPv4Network | IPv6Network  # a name, *.SUFFIX or *
    port: int | None = None


def parse_rule(text: str) -> Rule:
    """Raises ValueError."""
    plain = text.strip().lower()
    with contextlib.suppress(ValueError):
        return Rule(ip_network(plain, strict=False))
    if (found := _WITH_PORT.fullmatch(plain)) and 0 < int(found[3] or 1) < 2**16:
        name, port = (found[1] or found[2]).removesuffix("."), int(found[3]) if found[3] else None
        with contextlib.suppress(ValueError):
            return Rule(ip_network(name), port)
        if name == "*" or HOST_NAME.fullmatch(name.removeprefix("*.")):
            return Rule(name, port)
    raise ValueError(
        f"{text!r} is not a host; write one like example.com, *.example.com, 10.1.2.3:443, 10.0.0.0/8 or *"
    )


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


class HostRules:
    def __init__(self, entries: Iterable[str]) -> None:
        self._rules = [parse_rule(entry) for entry in entries]

    def allow_host(self, host: str, port: int) -> bool:
        """Whether it may be looked up at all. `host` is in lower case."""
        names = [rule.target for rule in self._for_port(port) if isinstance(rule.target, str)]
        try:
            return self._name_address(ip_address(host), port) or "*" in names
        except ValueError:
            return any(host.endswith(name[1:]) if name.startswith("*") else host == name for name in names)

    def allow_address(self, address: Address, port: int) -> bool:
        """For an address that an allowed host resolves to."""
        return is_public(address) or self._name_address(address, port)

    def _name_address(self, address: Address, port: int) -> bool:
        return any(not isinstance(rule.target, str) and address in rule.target for rule in self._for_port(port))

    def _for_port(self, port: int) -> list[Rule]:
        return [rule for rule in self._rules if rule.port in (None, port)]
