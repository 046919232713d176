"""The pair classifier and the grammar of consensus folding."""
