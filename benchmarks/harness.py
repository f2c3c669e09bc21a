"""The benchmarks start their servers as the tests do."""

from tests.harness import Installation, Server, free_port, scratch_database

__all__ = ["Installation", "Server", "free_port", "scratch_database"]
