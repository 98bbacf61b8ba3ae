"""The memory budget and its ledger."""
