"""The models that every workspace shares. Only a release changes them, and it needs a migration to do so."""

from typing import Any

from django.apps import apps as installed_apps

# Patterns begin with * because Bedrock, Vertex and gateways put their own prefix before a name.
BUILT_INS = {
    "claude-opus": ("Claude Opus", ["*claude-opus*", "*claude-3-opus*", "*claude-4*-opus*"]),
    "claude-sonnet": ("Claude Sonnet", ["*claude-sonnet*", "*claude-3*-sonnet*", "*claude-4*-sonnet*"]),
    "claude-haiku": ("Claude Haiku", ["*claude-haiku*", "*claude-3*-haiku*", "*claude-4*-haiku*"]),
    "claude-fable": ("Claude Fable", ["*claude-fable*"]),
    "claude-mythos": ("Claude Mythos", ["*claude-mythos*"]),
    "claude": ("Other Claude", ["*claude-*"]),  # the shortest, so it takes only a line that is not named above
    "gpt": ("GPT", ["*gpt-*"]),
    # These names are so short that *o1* would be found inside others.
    "o-series": ("OpenAI o-series", [f"{prefix}o{line}*" for line in "134" for prefix in ("", "*/", "*:")]),
    "gemini": ("Gemini", ["*gemini-*"]),
}


def install_built_ins(apps: Any = installed_apps, **_: Any) -> None:
    try:
        model = apps.get_model("llm_models", "LlmModel")
    except LookupError:  # migrated backwards
        return
    for slug, (name, matches) in BUILT_INS.items():
        # Bulk operations, because these rows belong to no workspace's audit trail.
        if not model.objects.filter(workspace=None, slug=slug).update(name=name, matches=matches):
            model.objects.bulk_create([model(slug=slug, name=name, matches=matches)])
