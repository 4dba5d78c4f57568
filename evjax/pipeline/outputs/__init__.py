"""What the jobs write: tables, pages and previews."""
