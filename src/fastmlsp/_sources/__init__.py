"""What users pass as data, turned into checked chunks."""
