"""A fit in words and tables: the printed summary and the HTML page."""
