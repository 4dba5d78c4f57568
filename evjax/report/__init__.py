"""Records to HTML. Nothing is computed here."""
