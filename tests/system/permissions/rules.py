"""The words in which the table says who may do what, and the callers that put each saying to the test."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import NamedTuple

from apps.workspaces.permissions import Permission

EVERYTHING = frozenset(Permission)
LIMIT_READ, LIMIT_EDIT = Permission.LIMIT_READ, Permission.LIMIT_EDIT
RUN_READ, RUN_EXECUTE, RUN_MANAGE = Permission.RUN_READ, Permission.RUN_EXECUTE, Permission.RUN_MANAGE
POLICY_READ, POLICY_EDIT = Permission.POLICY_READ, Permission.POLICY_EDIT
REQUEST, APPROVE = Permission.DECISION_REQUEST, Permission.DECISION_APPROVE
AUDIT_READ, MANAGE = Permission.AUDIT_READ, Permission.WORKSPACE_MANAGE


class Place(IntEnum):
    """Where a role is granted. Each gives less than the one before, over what the table's requests name."""

    WORKSPACE = 0
    THIS_PROJECT = 1
    ANOTHER_PROJECT = 2


class Holder(NamedTuple):
    permissions: frozenset
    place: Place

    def __str__(self):
        held, lacked = self.permissions, EVERYTHING - self.permissions
        words = (
            f"only {', '.join(sorted(held)) or 'membership'}"
            if len(held) < len(lacked)
            else f"all but {', '.join(sorted(lacked)) or 'nothing'}"
        )
        return f"{words} on {self.place.name}"


STRANGER, THE_OPERATOR = "a stranger", "the operator"


@dataclass(frozen=True)
class Rule:
    """Any one of `enough` is allowed, at its place or a wider one. Join rules with | and &."""

    enough: tuple[Holder, ...]
    allows_operator: bool = True

    def __or__(self, other):
        return Rule(self.enough + other.enough)

    def __and__(self, other):
        pairs = product(self.enough, other.enough)
        joined = dict.fromkeys(Holder(a.permissions | b.permissions, min(a.place, b.place)) for a, b in pairs)
        return Rule(tuple(a for a in joined if not any(b != a and _covers(a, b) for b in joined)))

    def allowed(self):
        """The least that is enough: at the narrowest place, and on the workspace."""
        if not self.enough:
            return [THE_OPERATOR] if self.allows_operator else []
        return list(dict.fromkeys([*self.enough, self.enough[0]._replace(place=Place.WORKSPACE)]))

    def refused(self):
        """The most that is not enough, at each place where that differs."""
        if not self.allows_operator:
            return [THE_OPERATOR]
        most = {}
        for place in Place:
            needs = [holder.permissions for holder in self.enough if holder.place >= place]
            for lacking in product(*map(sorted, needs)):
                most.setdefault(EVERYTHING.difference(lacking), place)
        largest = [Holder(*each) for each in most.items()]
        return [STRANGER, *(a for a in largest if not any(b != a and _covers(b, a) for b in largest))]


def _covers(holder, other):
    return holder.permissions >= other.permissions and holder.place <= other.place


def _any_of(permissions, place):
    return Rule(tuple(Holder(frozenset([permission]), place) for permission in permissions))


def on_workspace(*permissions):
    return _any_of(permissions, Place.WORKSPACE)


def on_project(*permissions):
    """On the project that the request is about, or on the workspace."""
    return _any_of(permissions, Place.THIS_PROJECT)


def anywhere(*permissions):
    return _any_of(permissions, Place.ANOTHER_PROJECT)


MEMBERS = Rule((Holder(frozenset(), Place.ANOTHER_PROJECT),))
OPERATOR = Rule(())
NOBODY = Rule((), allows_operator=False)

SEES_PROJECT = on_project(*Permission)
SEES_RUN = on_project(RUN_READ, RUN_EXECUTE, RUN_MANAGE)
SEES_PAYLOAD = on_project(RUN_EXECUTE, RUN_MANAGE)
SEES_LIMIT = on_project(LIMIT_READ, LIMIT_EDIT)
SEES_PRICES = anywhere(LIMIT_READ) | on_workspace(LIMIT_EDIT)
SEES_POLICIES = on_workspace(POLICY_READ, POLICY_EDIT)
# Whoever is told of usage by an alert, or sets one up, must be able to read that usage.
SETS_ALERTS = on_project(LIMIT_READ) & on_project(LIMIT_EDIT)
MANAGES = on_workspace(MANAGE)
# What removes a limit, or alters what it counts.
REROUTES = MANAGES & on_workspace(LIMIT_EDIT)
# Nobody hands out what they do not hold. The table's roles and webhooks give what run.read does.
HANDS_OUT = MANAGES & on_workspace(RUN_READ)
SENDS_EVENTS = MANAGES & on_workspace(RUN_READ, RUN_EXECUTE, RUN_MANAGE)
