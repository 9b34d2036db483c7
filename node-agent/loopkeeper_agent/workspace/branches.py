"""Branch names: what a pattern makes of an item, and which name the remote will take. All pure."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from loopkeeper_api.workitem import WorkItem

_MAX_TITLE = 40
_MAX_LENGTH = 200  # GitHub allows 255 for the whole ref, and a file name has the same limit
_RESUMED = 50  # how many of a name's variants are looked for on the remote


@dataclass(frozen=True)
class Refs:
    """What the remote holds."""

    branches: Collection[str]
    tags: Collection[str]
    default: str | None


def branch_name(pattern: str, item: WorkItem, title: str) -> str:
    """A name that git accepts and that needs no quoting in a shell."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", title) if not unicodedata.combining(char))
    slug = "-".join(re.findall("[a-z0-9]+", plain.lower()))[:_MAX_TITLE].strip("-")
    values = {"{number}": str(item.number), "{title}": slug, "{owner}": item.owner, "{repo}": item.repo}
    name = re.sub(r"\{\w+\}", lambda found: values.get(found[0], ""), pattern)
    name = re.sub(r"[^A-Za-z0-9_./-]+", "-", name)
    if len(name) > _MAX_LENGTH:
        name = f"{name[: _MAX_LENGTH - 13]}-{item.number}"
    parts = (re.sub(r"\.lock$", "-lock", re.sub(r"([.-])\1+", r"\1", part).strip(".-")) for part in name.split("/"))
    # git would take a name that starts like this for a whole ref, or for a remote's branch.
    return re.sub(r"^(refs|heads|tags|remotes|origin|HEAD)/", r"\1-", "/".join(filter(None, parts)))


def pushed_branch(name: str, refs: Refs) -> str | None:
    """The branch that an earlier session for the item pushed: the latest variant of its name."""
    variants = [variant for form in (name, _flat(name)) for variant in itertools.islice(_numbered(form), _RESUMED)]
    found = [v for v in variants if v in refs.branches and v != refs.default and v not in refs.tags]
    return found[-1] if found else None


def free_branch(name: str, refs: Refs) -> str:
    """The name, or its first variant that can be pushed as a new branch.

    A branch `a` rules out `a/b`, and the other way round. A tag of the same name makes a push ambiguous.
    """
    branches, tags = ({ref.lower() for ref in kind} for kind in (refs.branches, refs.tags))
    if not branches.isdisjoint(_folders(name.lower())):
        name = _flat(name)
    taken = branches | tags | {folder for branch in branches for folder in _folders(branch)}
    return next(variant for variant in _numbered(name) if variant.lower() not in taken)


def _folders(branch: str) -> list[str]:
    """a and a/b for a/b/c."""
    return [branch[: slash.start()] for slash in re.finditer("/", branch)]


def _flat(name: str) -> str:
    return name.replace("/", "-")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))
