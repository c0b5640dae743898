"""Rows from a file as people save it: JSON, CSV, a workbook or plain text."""
