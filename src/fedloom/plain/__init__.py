"""The five steps on plain files, with no federation file, key or exchange.

Each module reads its artifacts, calls what the sealed step calls, and writes artifacts.
"""
