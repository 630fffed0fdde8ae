"""Released names that the product no longer uses. Only `perfmon._moved` leads here."""
