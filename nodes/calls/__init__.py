"""One tool call: its review, its claim in the ledger, its run and its result."""
