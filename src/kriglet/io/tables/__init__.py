"""Text files, workbooks and folders of Parquet files, and what their cells stand for."""
