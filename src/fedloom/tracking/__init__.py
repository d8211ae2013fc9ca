"""MLflow and the report, both of them views of the exchange."""
