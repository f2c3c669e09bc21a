from django.apps import AppConfig


class RetentionConfig(AppConfig):
    name = "apps.retention"

    def ready(self) -> None:
        from apps.events import feed
        from apps.retention.selectors import events_removed_up_to

        feed.horizons.append(events_removed_up_to)
