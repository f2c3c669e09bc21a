from apps.core.jobs import every
from apps.ui import submissions


@every(3600)
def forget_old_submissions() -> None:
    submissions.forget_old_submissions()
