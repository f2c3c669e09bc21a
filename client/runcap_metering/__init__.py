"""Reads LLM providers' requests, responses and streams, for both the server and the client.

It does no I/O and imports only the standard library. Prices are the server's concern.
"""
