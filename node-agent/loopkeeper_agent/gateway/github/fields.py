"""The part of GitHub's GraphQL graph that a session may walk. No link in it leads into another repository."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kind:
    """What may be selected on the objects that one kind of link leads to, whatever their type."""

    links: dict[str, str] = field(default_factory=dict)  # to the name of a kind
    values: frozenset[str] | None = None  # None for all that are no credential
    skipped: frozenset[str] = frozenset()  # gh asks for them unbidden, so they are left out of the answer


def _links(**names_by_kind: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_kind.items() for name in names.split()}


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# A list has the kind of its elements.
LIST_LINKS = _names("nodes edges node pageInfo")
LIST_VALUES = _names("__typename totalCount cursor hasNextPage hasPreviousPage startCursor endCursor")

KINDS = {
    "repository": Kind(
        _links(
            item="issue issues pullRequest pullRequests issueOrPullRequest",
            account="owner assignableUsers mentionableUsers",
            ref="defaultBranchRef ref refs",
            commit="object",
            plain="label labels milestone milestones issueTemplates pullRequestTemplates licenseInfo primaryLanguage "
            "languages latestRelease release releases codeOfConduct",
        ),
        skipped=_names("parent templateRepository projects projectsV2"),
    ),
    # An issue or a pull request, or one of its comments, reviews, threads or commits.
    "item": Kind(
        _links(
            item="comments reviews latestReviews reviewThreads reviewRequests reactionGroups commits replyTo "
            "autoMergeRequest",
            account="author editor assignees assignedActors participants mergedBy enabledBy resolvedBy users "
            "headRepositoryOwner requestedReviewer",
            name="repository headRepository baseRepository",
            commit="commit mergeCommit potentialMergeCommit statusCheckRollup",
            ref="baseRef",
            plain="labels milestone files issueType subIssuesSummary",
        ),
        skipped=_names(
            "projectCards projectItems parent subIssues blockedBy blocking closingIssuesReferences "
            "closedByPullRequestsReferences"
        ),
    ),
    "ref": Kind(_links(commit="target", plain="branchProtectionRule")),
    # A git object, or one of its checks.
    "commit": Kind(
        _links(
            commit="history parents tree entries object statusCheckRollup status contexts checkSuite checkSuites "
            "checkRuns workflowRun author authors committer",
            account="user creator",
            plain="workflow checkRunCountsByState statusContextCountsByState",
        )
    ),
    "account": Kind(_links(account="organization"), _names("id databaseId login name slug url avatarUrl")),
    # It may be a fork.
    "name": Kind(_links(account="owner"), _names("id databaseId name nameWithOwner url")),
    "plain": Kind(),
    "schema": Kind(
        _links(
            schema="types queryType mutationType fields inputFields enumValues args type ofType interfaces "
            "possibleTypes"
        )
    ),
    "result": Kind(_links(item="issue pullRequest comment commentEdge issueComment")),
}
ROOT_LINKS = _links(account="viewer", plain="rateLimit", schema="__type __schema")


@dataclass(frozen=True)
class Mutation:
    subject: str  # the field of its input that holds the id of what it changes
    fields: tuple[str, ...] = ()


MUTATIONS = {
    "createIssue": Mutation("repositoryId", ("title", "body")),
    "createPullRequest": Mutation(
        "repositoryId", ("title", "body", "baseRefName", "headRefName", "draft", "maintainerCanModify")
    ),
    "updateIssue": Mutation("id", ("title", "body")),
    "updatePullRequest": Mutation("pullRequestId", ("title", "body")),
    "markPullRequestReadyForReview": Mutation("pullRequestId"),
    "convertPullRequestToDraft": Mutation("pullRequestId"),
    "addComment": Mutation("subjectId", ("body",)),
    "updateIssueComment": Mutation("id", ("body",)),
    "addPullRequestReviewThreadReply": Mutation("pullRequestReviewThreadId", ("body",)),
}
