"""The store: one schema on an embedded database or on Neo4j."""
