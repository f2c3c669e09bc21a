from django.dispatch import Signal

# Period limits that are on have counted more in their current window. Sent once in a transaction, under the
# lock and before anything is flushed, so a receiver may add to the outbox. Arguments: lock, meter, outbox,
# standings (as they stand now) and rises (by how much each rose, by limit id).
usage_rose = Signal()
