"""The plain command that attaches to a session."""

from loopkeeper_api.session import Session


def attach_command(session: Session, *, embedded: bool) -> str:
    """It names no pod and no node, so it stays right after restarts and moves."""
    attach = f"tmux attach -t {session.status.tmux_session}"
    if embedded:
        return attach
    kubectl = f"kubectl -n {session.metadata.namespace}"
    return (
        f"""{kubectl} exec -it "$({kubectl} get wis {session.name} -o jsonpath='{{.status.agentPod}}')" -- {attach}"""
    )
