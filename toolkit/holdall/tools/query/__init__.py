"""SQL over one file. DuckDB runs in a process of its own, which `process` starts and `worker` is."""
