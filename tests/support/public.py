"""Marks for tests that read public data, which is no part of the repository."""

import pytest

from benchmarks import datasets

needs_tables = pytest.mark.skipif(not datasets.TABLES.is_dir(), reason="no tables in FEDLOOM_DATA")
