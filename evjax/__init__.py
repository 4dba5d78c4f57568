"""Event recognition in videos from very few labels."""
