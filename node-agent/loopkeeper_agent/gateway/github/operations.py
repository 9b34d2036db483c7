"""Checking a GraphQL request against the fields that a session may use. Pure."""

import re
from dataclasses import dataclass, field
from typing import Any

import graphql
from graphql import FieldNode, FragmentDefinitionNode, FragmentSpreadNode, InlineFragmentNode, SelectionSetNode

from loopkeeper_agent.gateway.forge_rules import check_fields, check_head, check_readable
from loopkeeper_agent.gateway.github.fields import KINDS, LIST_LINKS, LIST_VALUES, MUTATIONS, ROOT_LINKS
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.rest import NOT_ALLOWED
from loopkeeper_agent.gateway.targets import is_repository
from loopkeeper_api.meta import Json

_MAX_TOKENS = 4000  # gh's largest query has about 1,000
_MAX_IDS = 5
_CREDENTIAL = re.compile("token|secret", re.IGNORECASE)
_SKIP = graphql.DirectiveNode(
    name=graphql.NameNode(value="skip"),
    arguments=(graphql.ArgumentNode(name=graphql.NameNode(value="if"), value=graphql.BooleanValueNode(value=True)),),
)


@dataclass
class Operation:
    """A request that is allowed if its ids turn out to be."""

    body: Json = field(default_factory=dict)  # printed from what was checked, so GitHub cannot read it otherwise
    repositories: list[str] = field(default_factory=list)
    read_ids: list[str] = field(default_factory=list)  # must be issues or pull requests that it may read
    changes: list[tuple[str, str]] = field(default_factory=list)  # each mutation, with the id that must be its own


def check_graphql(forge: Forge, body: Json) -> Operation:
    query, given = body.get("query"), body.get("variables") or {}
    if not isinstance(query, str) or not isinstance(given, dict):
        raise _not_understood("it needs a query, and variables as an object")
    try:
        return _Checker(forge, graphql.parse(query, no_location=True, max_tokens=_MAX_TOKENS), given).check()
    except graphql.GraphQLError as error:
        raise _not_understood(error.message) from None
    except RecursionError:
        raise _not_understood("it is nested too deeply") from None


def _not_understood(why: str) -> Refused:
    return Refused(f"the gateway does not understand this GraphQL request: {why}", 400)


class _Checker:
    def __init__(self, forge: Forge, document: graphql.DocumentNode, given: Json) -> None:
        self._forge, self._document, self._given = forge, document, given
        definitions = document.definitions
        self._fragments = {each.name.value: each for each in definitions if isinstance(each, FragmentDefinitionNode)}
        operations = [each for each in definitions if isinstance(each, graphql.OperationDefinitionNode)]
        if len(operations) != 1 or len(definitions) != len(self._fragments) + 1:
            raise _not_understood("it must hold one operation, and fragments of different names")
        self._operation = operations[0]
        self._mutates = self._operation.operation is graphql.OperationType.MUTATION
        declared = self._operation.variable_definitions or ()
        defaults = {each.variable.name.value: each.default_value for each in declared}
        if len(defaults) != len(declared) or self._operation.operation is graphql.OperationType.SUBSCRIPTION:
            raise _not_understood("it is a subscription, or declares a variable twice")
        self._variables = {
            name: graphql.value_from_ast_untyped(node) for name, node in defaults.items() if node
        } | given
        self._found, self._skipped, self._walked = Operation(), set[int](), set[tuple[str, str]]()

    def check(self) -> Operation:
        self._walk(self._operation.selection_set, "root")
        if len(self._found.read_ids) + len(self._found.changes) > _MAX_IDS:
            raise _not_understood(f"it names more than {_MAX_IDS} ids")
        edited = graphql.visit(self._document, _Editor(self._skipped))
        self._found.body = {"query": graphql.print_ast(edited), "variables": self._given}
        return self._found

    def _walk(self, selections: SelectionSetNode, kind: str) -> None:
        for each in selections.selections:
            if isinstance(each, FieldNode):
                if self._mutates and each.alias:  # the gateway reads from the answer what was opened
                    raise _not_understood("a mutation may have no alias")
                inner = self._root_field(each) if kind == "root" else self._field(each, kind)
                if inner and each.selection_set:
                    self._walk(each.selection_set, inner)
            elif isinstance(each, InlineFragmentNode):
                self._walk(each.selection_set, kind)
            elif not isinstance(each, FragmentSpreadNode) or each.name.value not in self._fragments:
                raise _not_understood("a fragment is missing")
            elif (each.name.value, kind) not in self._walked:
                self._walked.add((each.name.value, kind))
                self._walk(self._fragments[each.name.value].selection_set, kind)

    def _field(self, node: FieldNode, kind: str) -> str | None:
        """The kind that it leads to, if its selections need checking."""
        name, rules = node.name.value, KINDS[kind]
        if name in rules.skipped:
            self._skipped.add(id(node))
            return None
        if node.selection_set:
            if inner := kind if name in LIST_LINKS else rules.links.get(name):
                return inner
        elif name in LIST_VALUES or (not _CREDENTIAL.search(name) if rules.values is None else name in rules.values):
            return None
        raise Refused(f"the GraphQL field {name} is not allowed here, as it may show more than the session may read")

    def _root_field(self, node: FieldNode) -> str:
        name, arguments = node.name.value, self._arguments(node)
        if self._mutates:
            if not (mutation := MUTATIONS.get(name)):
                raise Refused(f"{name} is not allowed: {NOT_ALLOWED}")
            if not isinstance(given := arguments.get("input"), dict) or arguments.keys() != {"input"}:
                raise _not_understood(f"{name} takes one input")
            # For a new item, gh sends empty lists of labels and the like.
            fields = {
                key: value for key, value in given.items() if value not in ([], None) or not name.startswith("create")
            }
            check_fields(fields, (mutation.subject, *mutation.fields, "clientMutationId"))
            if name == "createPullRequest":
                check_head(self._forge, given.get("headRefName"))
            self._found.changes.append((name, _text(given.get(mutation.subject))))
            return "result"
        if name == "repository":
            if not is_repository(repository := f"{_text(arguments.get('owner'))}/{_text(arguments.get('name'))}"):
                raise _not_understood("it names no repository")
            check_readable(self._forge, repository)
            self._found.repositories.append(repository)
            return "repository"
        if name == "node":
            self._found.read_ids.append(_text(arguments.get("id")))
            return "item"
        if name == "__typename":
            return "plain"
        if name not in ROOT_LINKS:
            raise Refused(f"the GraphQL field {name} is not allowed, as it reaches beyond the session's repositories")
        return ROOT_LINKS[name]

    def _arguments(self, node: FieldNode) -> Json:
        given = node.arguments or ()
        arguments = {each.name.value: graphql.value_from_ast_untyped(each.value, self._variables) for each in given}
        if len(arguments) != len(given):
            raise _not_understood("an argument is given twice")
        return arguments


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _not_understood("a name or an id is missing")
    return value


class _Editor(graphql.Visitor):
    def __init__(self, skipped: set[int]) -> None:
        super().__init__()
        self._skipped = skipped

    def enter_field(self, node: FieldNode, *_: Any) -> FieldNode | None:
        """Removing it would leave variables and fragments unused, which is an error."""
        if id(node) not in self._skipped:
            return None
        return FieldNode(
            alias=node.alias,
            name=node.name,
            arguments=node.arguments,
            directives=(_SKIP,),
            selection_set=node.selection_set,
        )

    def enter_object_value(self, node: graphql.ObjectValueNode, *_: Any) -> None:
        if len({each.name.value for each in node.fields}) != len(node.fields):
            raise _not_understood("an input field is given twice")
