"""Readers for the output of agent CLIs."""
