"""The sparse search for pseudoknots that span more than the exact algorithms allow."""
