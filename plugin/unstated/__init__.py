"""Puts the requirements that Python packages leave unstated into conda's and pip's solves."""

__version__ = "0.1.0"

# Named here so that conda can register them without importing anything more.
SETTINGS = (
    "off",
    "skip",
    "rules",
    "rules_source",
    "shipped_rules",
    "infer",
    "verify",
    "strict",
    "steps",
    "system",
    "patience",
    "cuda",
    "gpu",
    "cache_dir",
    "cache_limit",
    "download_limit",
    "allow_hosts",
)
