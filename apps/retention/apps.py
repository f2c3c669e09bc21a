from django.apps import AppConfig


class RetentionConfig(AppConfig):
    name = "apps.retention"

    def ready(self) -> None:
        from apps.events import feed
        from apps.retention.selectors import EVENTS, pruned_up_to

        feed.horizons.append(lambda workspace_id: pruned_up_to(workspace_id, EVENTS))
