import os


def env_setting(name: str) -> str:
    """The value of RUNCAP_<name>, or an empty string."""
    return os.environ.get(f"RUNCAP_{name}", "").strip()
