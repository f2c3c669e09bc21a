from typing import Any

from django import template
from django.conf import settings

register = template.Library()


@register.simple_tag
def provider() -> dict[str, Any] | None:
    return {"name": settings.OIDC_NAME, "is_only_way": settings.OIDC_ONLY} if settings.OIDC_ISSUER else None
