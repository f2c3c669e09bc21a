"""What a run's page says of a ledger entry besides its figures."""

from apps.runs.enforcement.calls import CUT_SHORT
from apps.runs.models import LedgerEntry

_TERMS = {"provider": "at {}", "service_tier": "{} tier", "batch": "in a batch", "inference_geo": "in the US only"}
_AMOUNTS = {
    "cache_write_1h_tokens": "tokens cached for an hour",
    "cache_write_12h_tokens": "tokens cached for twelve hours",
    "input_audio_tokens": "audio tokens in",
    "output_audio_tokens": "audio tokens out",
    "input_image_tokens": "image tokens in",
    "output_image_tokens": "image tokens out",
    "input_video_tokens": "video tokens in",
    "output_video_tokens": "video tokens out",
    "audio_seconds": "seconds of audio",
}
_USES = {
    "web_searches": "web searches",
    "storage_searches": "file searches",
    "code_executions": "runs of code",
    "generated_images": "images",
    "groundings": "other groundings",
}


def notes_on(entry: LedgerEntry) -> list[str]:
    details = entry.details or {}
    priced = [text.format(details[name]) for name, text in _TERMS.items() if name in details]
    priced += [f"{details[name]:,} {text}" for name, text in _AMOUNTS.items() if name in details]
    priced += [f"{text}: {details[name]:,}" for name, text in _USES.items() if name in details]
    notes = [", ".join(priced)] if priced else []
    if CUT_SHORT in details:
        notes.append(
            f"Cut short at {details[CUT_SHORT]:,} tokens of output, all that it could reserve under its limits"
        )
    if entry.cost_estimated and entry.cost >= 0:
        notes.append(entry.get_cost_estimated_display())
    return [note[0].upper() + note[1:] for note in notes]
