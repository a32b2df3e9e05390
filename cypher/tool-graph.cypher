// The EMPOWERS relations from tools to objects, for Neo4j Browser to draw.
// $world text: the world
// $horizon integer = 0: one horizon, or 0 for all that are stored
MATCH (tool:Tool {world: $world})-[empowers:EMPOWERS]->(object:Object)
WHERE $horizon = 0 OR empowers.horizon = $horizon
RETURN tool, empowers, object
