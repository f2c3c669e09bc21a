from apps.core.jobs import every
from apps.usage import services


@every(2)
def roll_up() -> None:
    services.roll_up(seconds=0.5)  # the same worker has runs to release
