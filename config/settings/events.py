"""Events and webhooks."""

import ipaddress

from django.core.exceptions import ImproperlyConfigured

from config import environment

# Networks that webhooks may reach although they are not public, as in "10.1.0.0/16, 127.0.0.1".
try:
    WEBHOOK_ALLOWED_NETWORKS = [
        ipaddress.ip_network(network)
        for network in environment.variable("WEBHOOK_ALLOWED_NETWORKS").replace(",", " ").split()
    ]
except ValueError as _error:
    raise ImproperlyConfigured(f"RUNCAP_WEBHOOK_ALLOWED_NETWORKS: {_error}. Write it as in 10.1.0.0/16.") from None

# For a whole attempt, from connecting to the answer's status.
WEBHOOK_TIMEOUT_SECONDS = 15
