"""The coordinator: from a job to a results file."""
