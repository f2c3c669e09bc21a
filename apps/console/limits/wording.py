"""What the form promises of a new limit."""

from apps.limits.matrix import Kind, Period, Scope


def when_full(kind: Kind, scope: Scope, period: Period) -> str:
    if kind == Kind.PARALLEL:
        return "When every slot is taken, new runs wait in line."
    if kind == Kind.EXECUTIONS:
        return "When it is full, new runs are skipped. Running ones go on."
    if scope == Scope.MODEL:
        return "When it is full, a run that uses this model is stopped. New runs still start."
    return "" if period == Period.RUN else "When it is full, new runs are skipped and running ones are stopped."


def what_counts(kind: Kind, period: Period) -> str:
    if kind == Kind.PARALLEL:
        return "Runs that are already under way count."
    if period == Period.RUN:
        return "It covers the runs that start after you create it."
    return "It counts from the moment that you create it, so earlier usage is left out."
