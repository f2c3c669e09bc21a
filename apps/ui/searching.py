import re

from django.db.models import Q


def containing(text: str, *fields: str) -> Q:
    """Each word is in one of the fields, in any case."""
    return Q(*(Q(*(_word_in(word, field) for field in fields), _connector=Q.OR) for word in text.split()))


def _word_in(word: str, field: str) -> Q:
    if word.isascii():
        return Q((f"{field}__icontains", word))
    # SQLite, and PostgreSQL in the C locale, know the cases of no other letters.
    letters = (sorted({letter, letter.lower(), letter.upper()}) for letter in word)
    return Q((f"{field}__regex", "".join(f"(?:{'|'.join(map(re.escape, cases))})" for cases in letters)))
