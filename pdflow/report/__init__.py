"""Numbers to tables, a page, figures and files."""
