"""Why a request is refused. Services raise these; each door shows them in its own way."""


class Refusal(Exception):
    status = 400
    code = "invalid"
    detail = "The request is not valid."

    def __init__(self, detail: str | None = None, *, attr: str | None = None, code: str | None = None) -> None:
        self.detail = detail or self.detail
        self.code = code or self.code
        self.attr = attr
        super().__init__(self.detail)


class Invalid(Refusal):
    pass


class NotAuthenticated(Refusal):
    status = 401
    code = "authentication_failed"
    detail = "This API key is unknown, revoked or expired."


class Forbidden(Refusal):
    status = 403
    code = "permission_denied"


class NotFound(Refusal):
    status = 404
    code = "not_found"
    detail = "Not found."


class Conflict(Refusal):
    status = 409
    code = "conflict"


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class Busy(Refusal):
    status = 503
    code = "busy"
    detail = "Runcap is busy and changed nothing. Send the request again."


class Unavailable(Refusal):
    status = 503
    code = "unavailable"
    detail = "Runcap cannot reach its database. Send the request again, with the same id."


class DiskFull(Unavailable):
    """An outage, not overload: nothing can be counted, and it lasts until a person acts."""

    detail = "The disk that holds Runcap's database is full. Once it has space, send the request again."


class ReadOnly(Unavailable):
    detail = "Runcap's database is read-only. Once it is writable, send the request again."


class UsageUnavailable(Unavailable):
    """The database answers, but the running totals cannot be read or written."""

    detail = "Runcap cannot read its usage totals. Send the request again, with the same id."
