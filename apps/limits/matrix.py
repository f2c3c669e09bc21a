"""What can be limited. Forms, services and the database's own constraint all read this table."""

from django.db import models


class Kind(models.TextChoices):
    TOKENS = "tokens", "Tokens"
    COST = "cost", "Cost"
    EXECUTIONS = "executions", "Executions"
    PARALLEL = "parallel", "Parallel executions"


class Scope(models.TextChoices):
    WORKSPACE = "workspace", "Workspace"
    PROJECT = "project", "Project"
    WORKFLOW = "workflow", "Workflow"
    MODEL = "model", "LLM model"


class Period(models.TextChoices):
    """From shortest to longest. A parallel limit's is "" in the database, so that uniqueness holds."""

    NONE = "", "In parallel"
    RUN = "run", "Per run"
    DAY = "day", "Per day"
    WEEK = "week", "Per week"
    MONTH = "month", "Per month"


class Mode(models.TextChoices):
    ENFORCE = "enforce", "Enforce"
    MONITOR = "monitor", "Monitor"


class Status(models.TextChoices):
    UNDER_LIMIT = "under_limit", "Under limit"
    NEAR_LIMIT = "near_limit", "Near limit"
    REFUSING_CALLS = "refusing_calls", "Refusing calls"
    AT_LIMIT = "at_limit", "At limit"
    NOT_ACTIVE = "not_active", "Not active"
    USAGE_UNAVAILABLE = "usage_unavailable", "Usage unavailable"


# As the API and the YAML document name them. There a parallel limit's period is null.
NAMED_PERIODS = tuple(period for period in Period.values if period)
CALENDAR_PERIODS = (Period.DAY, Period.WEEK, Period.MONTH)
# What LLM calls use up. These kinds are reserved, can be limited per run, and stop runs that are under way.
SPENDING_KINDS = (Kind.TOKENS, Kind.COST)
_SPENDING_PERIODS = (*CALENDAR_PERIODS, Period.RUN)
_SPENDING_SCOPES = {
    Scope.WORKSPACE: _SPENDING_PERIODS,
    Scope.PROJECT: _SPENDING_PERIODS,
    Scope.WORKFLOW: _SPENDING_PERIODS,
    Scope.MODEL: CALENDAR_PERIODS,
}

MATRIX: dict[Kind, dict[Scope, tuple[Period, ...]]] = {
    Kind.TOKENS: _SPENDING_SCOPES,
    Kind.COST: _SPENDING_SCOPES,
    Kind.EXECUTIONS: {Scope.PROJECT: CALENDAR_PERIODS, Scope.WORKFLOW: CALENDAR_PERIODS},
    Kind.PARALLEL: {Scope.PROJECT: (Period.NONE,)},
}
