"""Tables, transactions and the journal."""
