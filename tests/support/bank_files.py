"""Saves a sample in the format that its name shows, without the product's writers."""

import json


def save(path, content):
    """Text as it is, rows as a workbook, or records as JSON, JSON Lines or Parquet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".xlsx":
        import openpyxl

        workbook = openpyxl.Workbook()
        for row in content:
            workbook.active.append(row)
        workbook.save(path)
    elif isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        lines = content if path.suffix == ".jsonl" else [content]
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
    return path
