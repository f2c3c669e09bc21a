import csv
import io


def exported(client, **query):
    text = client.get("/w/acme/exceptions/export.csv", query).getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))
