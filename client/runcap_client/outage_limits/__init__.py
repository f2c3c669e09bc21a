"""The limits that the client holds by itself while the server is out of reach."""
