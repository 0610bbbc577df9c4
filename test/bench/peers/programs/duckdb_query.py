"""DuckDB on one thread: a query of the table t, which is first loaded into memory from an NDJSON file.

Usage: duckdb_query.py FILE COLUMNS QUERY. It prints the first value of the answer as JSON, with the query's time.
"""

import json
import sys
import time

import duckdb

path, columns, query = sys.argv[1:]
connection = duckdb.connect(config={"threads": 1})
connection.execute("SET enable_progress_bar = false")
connection.execute(f"CREATE TABLE t AS FROM read_json($path, columns = {columns})", {"path": path})
started = time.perf_counter()
[[answer]] = connection.execute(query).fetchall()
print(json.dumps({"ms": 1000 * (time.perf_counter() - started), "answer": answer}))
