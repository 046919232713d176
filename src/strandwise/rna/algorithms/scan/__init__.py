"""The search for locally stable pseudoknots along a genome, in time linear in its length."""
