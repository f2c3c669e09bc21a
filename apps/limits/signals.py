from django.dispatch import Signal

# Period limits that are on have counted more in their current window. Sent once in a transaction, under the
# lock and before anything is flushed, so a receiver may add to the outbox. Arguments: lock, meter, outbox,
# standings (as they stand now) and rises (by how much each rose, by limit id).
usage_rose = Signal()

# Period limits that are not full have refused calls that did not fit. Sent like `usage_rose`. Arguments: lock, meter,
# outbox and standings (one for each limit, as it stood at its first refusal in the transaction).
calls_refused = Signal()
