"""All that runs beside or inside a rank. Nothing here imports pandas or pydantic."""
