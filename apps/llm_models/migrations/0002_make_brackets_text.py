"""Brackets in a pattern become text, and commas part patterns. Each stored pattern goes on matching what it did."""

import re
from typing import Any

from django.db import migrations

# Its own copies, so that a later change to the patterns' rules does not change what this does.
GLOB = "glob:"
COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
BRACKETS = re.compile(r"\[.+\]")


def rewritten(pattern: str) -> list[str]:
    """After `glob:`, a pattern matches as in a shell and also as text, and ranks by the length that it had."""
    parts = [part.strip() for part in COMMA_OUTSIDE_BRACKETS.split(pattern)]
    kept = [GLOB + part if BRACKETS.search(part) or part.casefold().startswith(GLOB) else part for part in parts]
    if len(parts) > 1 and not (pattern.startswith(parts[0]) and re.fullmatch(r"[^\[]*\*", parts[0])):
        kept.append(GLOB + pattern)  # for a name with a comma in it, which a first part such as a-* would cover
    return [each for each in kept if each]


def rewrite_patterns(apps: Any, schema_editor: Any) -> None:
    models = apps.get_model("llm_models", "LlmModel").objects.exclude(workspace=None)
    for pk, matches in list(models.values_list("pk", "matches")):
        patterns = list(dict.fromkeys(new for old in matches for new in rewritten(old)))
        if patterns != matches:
            models.filter(pk=pk).update(matches=patterns)


class Migration(migrations.Migration):
    dependencies = [("llm_models", "0001_initial")]

    operations = [migrations.RunPython(rewrite_patterns, migrations.RunPython.noop)]
