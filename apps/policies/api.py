from collections.abc import Sequence
from functools import partial

import msgspec
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core import clock
from apps.core.api.json import read_body
from apps.core.api.large import read_bounded
from apps.core.api.pages import PageQuery, page_of_rows, without_paging
from apps.core.api.schema import page_schema
from apps.core.api.serializers import QuerySerializer, SpanQuery, WaitQuery
from apps.core.waiting import RETRY_LATER_HEADERS, wait_until
from apps.engine.api import CommandView
from apps.policies import bodies, operations, selectors, services
from apps.policies.answers import (
    DecisionAnswer,
    GroupAnswer,
    PolicyAnswer,
    VersionAnswer,
    answer_for,
    may_read,
    policy_answer,
)
from apps.policies.definitions import Definition
from apps.policies.models import Decision, PolicyVersion, Result, State
from apps.workspaces.api import ApiView


class PolicyList(ApiView):
    @extend_schema("list_policies", [PageQuery], responses=page_schema(PolicyAnswer))
    def get(self, request: Request) -> Response:
        policies = selectors.visible_policies(self.access)
        return page_of_rows(request, PageQuery.read(request), policies, lambda page: list(map(policy_answer, page)))


class DraftQuery(QuerySerializer):
    revision = serializers.IntegerField(
        required=False, min_value=0, help_text="Refuse if the draft is no longer this one. 0 for a new policy."
    )


class PolicyDetail(ApiView):
    @extend_schema("get_policy", responses=PolicyAnswer)
    def get(self, request: Request, slug: str) -> Response:
        return Response(policy_answer(selectors.policy_by_slug(self.access, slug)))

    @extend_schema(
        "save_policy_draft", [DraftQuery], request=Definition, responses={201: PolicyAnswer, 200: PolicyAnswer}
    )
    def put(self, request: Request, slug: str) -> Response:
        """Saves the draft. Nothing changes for callers until it is published."""
        definition = read_bounded(request, Definition)
        policy, created = services.save_draft(self.access, slug, definition, **DraftQuery.read(request))
        return Response(policy_answer(policy), 201 if created else 200)

    @extend_schema("delete_policy", responses={204: None})
    def delete(self, request: Request, slug: str) -> Response:
        services.delete_policy(self.access, slug)
        return Response(status=204)


class PolicyPublish(ApiView):
    @extend_schema("publish_policy", request=bodies.Publish, responses=PolicyAnswer)
    def post(self, request: Request, slug: str) -> Response:
        """Makes the draft the version in force. 409 if a counter would restart without `confirm_restart`."""
        options = msgspec.structs.asdict(read_body(request, bodies.Publish))
        return Response(policy_answer(services.publish(self.access, slug, **options)))


class PolicyDiscard(ApiView):
    @extend_schema("discard_policy_draft", request=bodies.OnDraft, responses=PolicyAnswer)
    def post(self, request: Request, slug: str) -> Response:
        """Makes the draft the same as the version in force. 409 if there is none."""
        revision = read_body(request, bodies.OnDraft).revision
        return Response(policy_answer(services.discard_draft(self.access, slug, revision=revision)))


class PolicyRestore(ApiView):
    @extend_schema("restore_policy_version", request=bodies.OnDraft, responses=PolicyAnswer)
    def post(self, request: Request, slug: str, number: int) -> Response:
        """Makes a version the draft, even if its policy was deleted. Nothing changes until it is published."""
        revision = read_body(request, bodies.OnDraft).revision
        return Response(policy_answer(services.restore_version(self.access, slug, number, revision=revision)))


class PolicyTest(ApiView):
    @extend_schema("test_policy", request=bodies.Trial, responses=DecisionAnswer)
    def post(self, request: Request, slug: str) -> Response:
        """Runs the draft on supplied counter values. It reads, holds and records nothing."""
        draft = selectors.policy_by_slug(self.access, slug).draft_definition
        return Response(selectors.try_out(slug, draft, read_bounded(request, bodies.Trial)))


class PolicyVersions(ApiView):
    @extend_schema("list_policy_versions", [PageQuery], responses=page_schema(VersionAnswer))
    def get(self, request: Request, slug: str) -> Response:
        """Newest first, with those of deleted policies that had this slug."""

        def present(page: Sequence[PolicyVersion]) -> list[VersionAnswer]:
            return [VersionAnswer(v.number, v.published_at, v.published_by, v.restarts, v.definition) for v in page]

        versions = selectors.versions_of(selectors.latest_by_slug(self.access, slug))
        return page_of_rows(request, PageQuery.read(request), versions, present, newest_first=True)


class CounterGroups(ApiView):
    @extend_schema("list_counter_groups", [PageQuery], responses=page_schema(GroupAnswer))
    def get(self, request: Request, slug: str, name: str) -> Response:
        """Where each group of a published counter stands now."""
        policy = selectors.policy_by_slug(self.access, slug)
        groups, query = selectors.groups_of(policy, name), PageQuery.read(request)
        return page_of_rows(request, query, groups, lambda page: selectors.live_values(policy.workspace_id, page))


class DecisionQuery(PageQuery, SpanQuery):
    state = serializers.ChoiceField(State.values, required=False)
    result = serializers.ChoiceField(Result.values, required=False)
    action = serializers.CharField(required=False)
    policy = serializers.CharField(required=False)
    verdict = serializers.ChoiceField(Result.values, required=False, help_text="That of the given `policy`.")
    unauthorized = serializers.BooleanField(required=False, help_text="Only those carried out without permission.")
    exceeded = serializers.BooleanField(required=False, help_text="Only those reported above what was asked for.")
    attribute = serializers.CharField(required=False, max_length=200, help_text="`name=value`, or a value alone.")
    unresolved = serializers.BooleanField(required=False, help_text="Only holds with no outcome yet, oldest first.")


class DecisionList(CommandView):
    @extend_schema("decide", request=bodies.Decide, responses={201: DecisionAnswer, 200: DecisionAnswer})
    def post(self, request: Request) -> HttpResponse:
        """Asks whether an action may be carried out. An id seen before answers 200."""
        return self.send(operations.DECIDE)

    @extend_schema("list_decisions", [DecisionQuery], responses=page_schema(DecisionAnswer))
    def get(self, request: Request) -> Response:
        """Newest first. Attributes above 16 KiB are left out."""
        query = DecisionQuery.read(request)
        return page_of_rows(
            request,
            query,
            selectors.log(self.access, **without_paging(query)),
            lambda page: [answer_for(decision) for decision in selectors.decisions_in(page)],
            newest_first=not query.get("unresolved"),
        )


def _whole(decision: Decision) -> DecisionAnswer:
    answer = answer_for(decision)
    answer.attributes = msgspec.Raw(selectors.attributes_of(decision))
    return answer


class DecisionDetail(ApiView):
    @extend_schema("get_decision", [WaitQuery], responses=DecisionAnswer)
    def get(self, request: Request, id: str) -> Response:
        """With `wait`, answers as soon as an approval is given or refused. It may answer earlier."""
        seconds = WaitQuery.read(request)["wait"]
        decision = selectors.decision_by_id(self.access, id)
        headers = {}
        if seconds and decision.state == State.AWAITING_APPROVAL:
            row = Decision.objects.filter(pk=decision.pk)
            if wait_until(lambda: not row.filter(selectors.in_state(decision.state, clock.now())).exists(), seconds):
                self.confirm_access_again()
                decision = selectors.decision_by_id(self.access, id)
            else:
                headers = RETRY_LATER_HEADERS
        return Response(_whole(decision), headers=headers)


class DecisionCommand(CommandView):
    def completed(self, answer: DecisionAnswer) -> DecisionAnswer:
        if answer.policies is not msgspec.UNSET and answer.attributes is msgspec.UNSET:  # readable, but large
            decision = Decision.objects.get(workspace_id=self.unconfirmed_access.workspace_id, external_id=answer.id)
            answer.attributes = msgspec.Raw(selectors.attributes_of(decision))
        return answer


class DecisionResolution(ApiView):
    @extend_schema("resolve_hold", request=bodies.Resolution, responses=DecisionAnswer)
    def post(self, request: Request, id: str) -> Response:
        """Ends a hold whose outcome was never reported, into the audit trail."""
        body = read_body(request, bodies.Resolution)
        services.resolve_hold(self.access, id, body.outcome, body.reason, body.given)
        decision = Decision.objects.get(workspace_id=self.access.workspace_id, external_id=id)
        return Response(_whole(decision) if may_read(self.access, decision) else answer_for(decision, in_full=False))


_command_view = partial(DecisionCommand.on_one, answer=DecisionAnswer)
ReportOutcome = _command_view(operations.OUTCOME, "report_outcome", "Says what became of an ordinary decision.")
Approval = _command_view(operations.APPROVAL, "answer_approval", "Approves or rejects a request that waits.")
Claim = _command_view(operations.CLAIM, "claim_decision", "Takes a managed decision. Exactly one claimer wins.")
Execution = _command_view(operations.EXECUTION, "report_execution", "Says what became of a claimed decision.")

routes = [
    path("decisions", DecisionList.as_view()),
    path("decisions/<id:id>/outcome", ReportOutcome.as_view()),
    path("decisions/<id:id>", DecisionDetail.as_view()),
    path("decisions/<id:id>/claim", Claim.as_view()),
    path("decisions/<id:id>/execution", Execution.as_view()),
    path("decisions/<id:id>/approval", Approval.as_view()),
    path("decisions/<id:id>/resolution", DecisionResolution.as_view()),
    path("policies", PolicyList.as_view()),
    path("policies/<id:slug>", PolicyDetail.as_view()),
    path("policies/<id:slug>/publish", PolicyPublish.as_view()),
    path("policies/<id:slug>/discard", PolicyDiscard.as_view()),
    path("policies/<id:slug>/test", PolicyTest.as_view()),
    path("policies/<id:slug>/versions", PolicyVersions.as_view()),
    path("policies/<id:slug>/versions/<int:number>/restore", PolicyRestore.as_view()),
    path("policies/<id:slug>/counters/<id:name>", CounterGroups.as_view()),
]
