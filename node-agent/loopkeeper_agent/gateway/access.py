"""What a sandbox needs in order to use its gateway. Pure."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from loopkeeper_agent.gateway import variables
from loopkeeper_agent.gateway.policy import Forge, Policy
from loopkeeper_agent.gateway.variables import PLACEHOLDER
from loopkeeper_api.workitem import GITHUB_HOST

_OWN_ADDRESSES = "localhost,127.0.0.1,::1"
_SIGNED = (*variables.ANTHROPIC_KEYS, *variables.OPENAI_KEYS, *variables.FORGE_TOKENS)


@dataclass(frozen=True)
class Access:
    unset: frozenset[str]  # these must not reach the sandbox, nor any process that it can see
    env: dict[str, str]  # set after that, and over the harness's own env
    gitconfig: str  # in place of the credential helper and the url rules
    gh_config: str  # ~/.config/gh/config.yml. The sandbox runs the plain gh, with no wrapper.


def access(policy: Policy, present: Collection[str], port: int, socket: str) -> Access:
    """`present` names the variables that a harness would find set without a sandbox: Secrets.variables and its env.

    In the sandbox, `socket` is the path of the gateway's socket, and `port` on 127.0.0.1 is forwarded to it.
    """
    address = f"http://127.0.0.1:{port}"
    env = {name: PLACEHOLDER for name in _SIGNED if name in present}
    # Without a key that the gateway can sign with, the harness has a login of its own and keeps its own address.
    if env.keys() & variables.ANTHROPIC_KEYS:
        env["ANTHROPIC_BASE_URL"] = f"{address}/anthropic"
    if env.keys() & variables.OPENAI_KEYS:
        env["OPENAI_BASE_URL"] = f"{address}/openai/v1"
    for name, value in {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": _OWN_ADDRESSES}.items():
        env[name] = env[name.lower()] = value
    env["NODE_USE_ENV_PROXY"] = "1"
    if forge := policy.forge:
        env["LOOPKEEPER_FORGE_API"] = f"{address}/forge"
        if forge.kind == "github":
            env |= {"GH_TOKEN": PLACEHOLDER, "GH_NO_UPDATE_NOTIFIER": "1"}
            if (host := name_in_sandbox(forge)) != GITHUB_HOST:
                env |= {"GH_HOST": host, "GH_ENTERPRISE_TOKEN": PLACEHOLDER}
    secret = {*_SIGNED, variables.APP_ID, variables.APP_KEY}
    return Access(
        unset=frozenset({*secret, *(key for name, key in policy.keys.items() if name in secret), "ALL_PROXY"}),
        env=env,
        gitconfig=_gitconfig(forge, address) if forge else "",
        gh_config=f'version: "1"\nhttp_unix_socket: {json.dumps(socket)}\n',
    )


def name_in_sandbox(forge: Forge) -> str:
    """Programs bypass a proxy for a loopback address, so such a forge gets another name."""
    name = forge.host.partition(":")[0].lower()
    return "forge.invalid" if re.fullmatch(r"localhost|127\.[0-9.]+", name) else name


def _gitconfig(forge: Forge, proxy: str) -> str:
    """Plain HTTP to the forge's own name, through the proxy. gh finds the repository by that name."""
    name = name_in_sandbox(forge)
    prefix, _, rest = forge.clone_url.replace("{host}", forge.host).partition("{owner}")
    forms = [f"{forge.web_url or f'https://{forge.host}'}/"]
    if rest in ("/{repo}", "/{repo}.git") and prefix:
        forms.append(prefix)
    # Submodules often have SSH addresses.
    for host in filter(None, (forge.host.partition(":")[0], urlsplit(prefix).hostname)):
        forms += [f"git@{host}:", f"ssh://git@{host}/"]
    lines = [f'[url "http://{name}/"]', *(f"\tinsteadOf = {_quoted(form)}" for form in dict.fromkeys(forms))]
    if prefix not in forms:
        for repository in (forge.repository, *(each for each in forge.read_repositories if "*" not in each)):
            lines += [f'[url "http://{name}/{repository}.git"]']
            lines += [f"\tinsteadOf = {_quoted(forge.clone_url_of(repository))}"]
    lines += [f'[http "http://{name}/"]', f"\tproxy = {proxy}", "[lfs]", "\tlocksverify = false"]
    return "\n".join(lines) + "\n"


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
