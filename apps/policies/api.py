from collections.abc import Collection
from functools import partial

import msgspec
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core import clock
from apps.core.api import filters
from apps.core.api.json import read_body
from apps.core.api.large import read_bounded
from apps.core.api.serializers import QuerySerializer, WaitQuery
from apps.core.deferred import DeferredResponse
from apps.core.waiting import LongPoll, Watch
from apps.engine.api import CommandView
from apps.engine.commands import Answer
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
from apps.policies.models import Decision, Result, State
from apps.workspaces.viewsets import ApiViewSet


class DraftQuery(QuerySerializer):
    revision = serializers.IntegerField(
        required=False, min_value=0, help_text="Refuse if the draft is no longer this one. 0 for a new policy."
    )


@extend_schema(responses=PolicyAnswer)
class PolicyViewSet(ApiViewSet):
    lookup_url_kwarg, lookup_value_converter = "slug", "id"
    query_serializers = {"update": DraftQuery}

    def list(self, request: Request) -> Response:
        policies = self.paginate_queryset(selectors.visible_policies(self.access)) or []
        return self.get_paginated_response([policy_answer(policy) for policy in policies])

    def retrieve(self, request: Request, slug: str) -> Response:
        return Response(policy_answer(selectors.policy_by_slug(self.access, slug)))

    @extend_schema("save_policy_draft", request=Definition, responses={201: PolicyAnswer, 200: PolicyAnswer})
    def update(self, request: Request, slug: str) -> Response:
        """Saves the draft. Nothing changes for callers until it is published."""
        definition = read_bounded(request, Definition)
        policy, created = services.save_draft(self.access, slug, definition, **self.query)
        return Response(policy_answer(policy), 201 if created else 200)

    def destroy(self, request: Request, slug: str) -> Response:
        services.delete_policy(self.access, slug)
        return Response(status=204)

    @extend_schema(request=bodies.Publish)
    @action(["post"], detail=True)
    def publish(self, request: Request, slug: str) -> Response:
        """Makes the draft the version in force. 409 if a counter would restart without `confirm_restart`."""
        options = msgspec.structs.asdict(read_body(request, bodies.Publish))
        return Response(policy_answer(services.publish(self.access, slug, **options)))

    @extend_schema("discard_policy_draft", request=bodies.OnDraft)
    @action(["post"], detail=True)
    def discard(self, request: Request, slug: str) -> Response:
        """Makes the draft the same as the version in force. 409 if there is none."""
        revision = read_body(request, bodies.OnDraft).revision
        return Response(policy_answer(services.discard_draft(self.access, slug, revision=revision)))

    @extend_schema(request=bodies.Trial, responses=DecisionAnswer)
    @action(["post"], detail=True)
    def test(self, request: Request, slug: str) -> Response:
        """Runs the draft on supplied counter values. It reads, holds and records nothing."""
        draft = selectors.policy_by_slug(self.access, slug).draft_definition
        return Response(selectors.try_out(slug, draft, read_bounded(request, bodies.Trial)))


class PolicyVersionViewSet(ApiViewSet):
    lookup_url_kwarg = "number"
    ordering = "-pk"

    @extend_schema(responses=VersionAnswer)
    def list(self, request: Request, slug: str) -> Response:
        """Newest first, with those of deleted policies that had this slug."""
        versions = self.paginate_queryset(selectors.versions_of(selectors.latest_by_slug(self.access, slug))) or []
        return self.get_paginated_response(
            [VersionAnswer(v.number, v.published_at, v.published_by, v.restarts, v.definition) for v in versions]
        )

    @extend_schema(request=bodies.OnDraft, responses=PolicyAnswer)
    @action(["post"], detail=True)
    def restore(self, request: Request, slug: str, number: int) -> Response:
        """Makes a version the draft, even if its policy was deleted. Nothing changes until it is published."""
        revision = read_body(request, bodies.OnDraft).revision
        return Response(policy_answer(services.restore_version(self.access, slug, number, revision=revision)))


class CounterGroupViewSet(ApiViewSet):
    @extend_schema(responses=GroupAnswer)
    def list(self, request: Request, slug: str, name: str) -> Response:
        """Where each group of a published counter stands now."""
        policy = selectors.policy_by_slug(self.access, slug)
        groups = self.paginate_queryset(selectors.groups_of(policy, name)) or []
        return self.get_paginated_response(selectors.live_values(policy.workspace_id, groups))


class DecisionFilterSet(filters.TimeSpanFilterSet):
    state = filters.ChoiceFilter(State.values)
    result = filters.ChoiceFilter(Result.values)
    action = filters.CharFilter()
    policy = filters.CharFilter()
    verdict = filters.ChoiceFilter(Result.values, help_text="That of the given `policy`.")
    unauthorized = filters.BooleanFilter(help_text="Only those carried out without permission.")
    exceeded = filters.BooleanFilter(help_text="Only those reported above what was asked for.")
    attribute = filters.CharFilter(max_length=200, help_text="`name=value`, or a value alone.")
    unresolved = filters.BooleanFilter(help_text="Only holds with no outcome yet, oldest first.")

    select = staticmethod(selectors.log)


class DecisionList(CommandView, ListAPIView[Decision]):
    queryset = Decision.objects.none()
    filterset_class = DecisionFilterSet

    @property
    def ordering(self) -> str:
        unresolved = self.request.query_params.get("unresolved", "").lower() in serializers.BooleanField.TRUE_VALUES
        return "pk" if unresolved else "-pk"

    @extend_schema("decide", request=bodies.Decide, responses={201: DecisionAnswer, 200: DecisionAnswer})
    def post(self, request: Request) -> DeferredResponse:
        """Asks whether an action may be carried out. An id seen before answers 200."""
        return self.send(operations.DECIDE)

    @extend_schema("list_decisions", responses=DecisionAnswer)
    def get(self, request: Request) -> Response:
        """Newest first. Attributes above 16 KiB are left out."""
        rows = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response([answer_for(decision) for decision in selectors.decisions_in(rows)])


def _whole(decision: Decision) -> DecisionAnswer:
    answer = answer_for(decision)
    answer.attributes = msgspec.Raw(selectors.attributes_of(decision))
    return answer


def _no_longer_awaiting(ids: Collection[int]) -> list[int]:
    awaiting = selectors.in_state(State.AWAITING_APPROVAL, clock.now())
    return list(Decision.objects.filter(pk__in=ids).exclude(awaiting).values_list("pk", flat=True))


_answered = Watch(_no_longer_awaiting)


@extend_schema(responses=DecisionAnswer)
class DecisionViewSet(ApiViewSet):
    lookup_value_converter = "id"
    query_serializers = {"retrieve": WaitQuery}

    def retrieve(self, request: Request, id: str) -> Response | DeferredResponse:
        """With `wait`, answers as soon as an approval is given or refused. It may answer earlier."""

        def after_waiting(headers: dict[str, str]) -> Response:
            self.confirm_access_again()
            return Response(_whole(selectors.decision_by_id(self.access, id)), headers=headers)

        decision = selectors.decision_by_id(self.access, id)
        if (seconds := self.query["wait"]) and decision.state == State.AWAITING_APPROVAL:
            return self.defer(LongPoll(_answered, decision.workspace_id, decision.pk, seconds), after_waiting)
        return Response(_whole(decision))

    @extend_schema("resolve_hold", request=bodies.Resolution)
    @action(["post"], detail=True)
    def resolution(self, request: Request, id: str) -> Response:
        """Ends a hold whose outcome was never reported, into the audit trail."""
        body = read_body(request, bodies.Resolution)
        services.resolve_hold(self.access, id, body.outcome, body.reason, body.given)
        decision = Decision.objects.get(workspace_id=self.access.workspace_id, external_id=id)
        return Response(_whole(decision) if may_read(self.access, decision) else answer_for(decision, in_full=False))


class DecisionCommand(CommandView):
    def respond(self, answer: Answer) -> HttpResponse | DeferredResponse:
        body, respond = answer.body, super().respond

        def with_attributes() -> HttpResponse | DeferredResponse:
            decision = Decision.objects.get(workspace_id=self.unconfirmed_access.workspace_id, external_id=body.id)
            body.attributes = msgspec.Raw(selectors.attributes_of(decision))
            return respond(answer)

        # Large attributes are read after the lock has been given up.
        left_out = body.policies is not msgspec.UNSET and body.attributes is msgspec.UNSET
        return self.defer_to_thread(with_attributes) if left_out else respond(answer)


_command_view = partial(DecisionCommand.on_one, answer=DecisionAnswer)
ReportOutcome = _command_view(operations.OUTCOME, "report_outcome", "Says what became of an ordinary decision.")
Approval = _command_view(operations.APPROVAL, "answer_approval", "Approves or rejects a request that waits.")
Claim = _command_view(operations.CLAIM, "claim_decision", "Takes a managed decision. Exactly one claimer wins.")
Execution = _command_view(operations.EXECUTION, "report_execution", "Says what became of a claimed decision.")

routes = [
    path("decisions", DecisionList.as_view()),
    path("decisions/<id:id>/outcome", ReportOutcome.as_view()),
    path("decisions/<id:id>/claim", Claim.as_view()),
    path("decisions/<id:id>/execution", Execution.as_view()),
    path("decisions/<id:id>/approval", Approval.as_view()),
]
