"""What analyses say and renderers draw: tables, charts, findings, and how figures are written."""
