"""What a memory architecture chooses among. They touch no database, and serve evaluations and agents alike."""
