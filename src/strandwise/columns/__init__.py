"""Columnar text and ragged arrays, which process many records without a Python object each."""
