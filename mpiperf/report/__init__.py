"""Results for people: one document, shown in the terminal, as JSON or as HTML."""
