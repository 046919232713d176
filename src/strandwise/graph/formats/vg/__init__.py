"""Readers for the three encodings of vg graphs: Protobuf, HashGraph and PackedGraph."""
