from django.db import models


class Submission(models.Model):
    """A form that has been sent and acted on, so that sending it again does nothing."""

    key = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(db_index=True)
    content = models.CharField(max_length=64)  # a digest of what was sent
    showed_a_secret = models.BooleanField(default=False)
    # Where the person was sent afterwards.
    location = models.TextField(blank=True)
