"""Named Cypher queries, and the guide and style for Neo4j Browser."""
