"""Prices, worst cases and the ledger. All money is in integer micro-dollars."""
