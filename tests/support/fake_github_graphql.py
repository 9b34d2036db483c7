"""The fake's GraphQL endpoint. It runs each query against GitHub's published schema, so one that does not fit fails."""

from functools import cache

import graphql

from tests.support.programs import npm_dir

PACKAGE = "@octokit/graphql-schema@15.26.1"


@cache
def schema():
    text = (npm_dir(PACKAGE) / "@octokit/graphql-schema/schema.graphql").read_text()
    return graphql.build_schema(text, assume_valid=True, no_location=True)


def violations(body):
    return [error.message for error in graphql.validate(schema(), graphql.parse(body["query"]))]


def answer(github, body):
    def node(_, id):
        for repo in github.repositories.values():
            said = [each for threads in (repo.comments, repo.review_comments) for t in threads.values() for each in t]
            for kind, objects in (("Issue", repo.items.values()), ("IssueComment", said)):
                for found in (each for each in objects if each["node_id"] == id):
                    editor, at = github.edits.get(id, (None, None))
                    return {
                        "__typename": kind,
                        "body": found["body"] or "",
                        "lastEditedAt": at,
                        "editor": actor(editor),
                    }
        raise graphql.GraphQLError(f"Could not resolve to a node with the global id of '{id}'")

    def repository(_, owner, name, **defaults):
        def pull(_, number):
            remarks = github.repo(f"{owner}/{name}").review_comments[number]
            threads = [thread(remark["id"]) for remark in remarks if "in_reply_to_id" not in remark]
            return {"reviewThreads": lambda _, last: {"nodes": threads[-last:]}}

        return {"pullRequest": pull}

    def thread(id):
        return {
            "isResolved": id in github.resolved,
            "comments": lambda _, first: {"nodes": [{"fullDatabaseId": str(id)}]},
        }

    def actor(login):
        return login and {
            "__typename": "Bot" if login.endswith("[bot]") else "User",
            "login": login.removesuffix("[bot]"),
        }

    root = {"node": node, "repository": repository}
    return graphql.execute_sync(
        schema(), graphql.parse(body["query"]), root, variable_values=body["variables"]
    ).formatted
