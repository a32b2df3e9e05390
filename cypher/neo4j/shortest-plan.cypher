// A shortest plan that changes an object, with the chance that it goes as listed.
// $world text: the world
// $state text: the state's name
// $object text: an entity, or "state" for the whole state; toolscape turns it into $sensor,
//   the name of its State property
// $tool text = "": whose pairs may be used besides the agent's own, or "" for all
// $steps integer = 30: the longest plan to look for
MATCH (s:State {world: $world, name: $state})
// Only the least length is asked for, so the planner visits each state once. SHORTEST would not.
MATCH way = (s)-[:TRANSITION*1..$steps]->(u)
WHERE all(t IN relationships(way) WHERE t.tool IS NULL OR $tool IN ['', t.tool])
WITH s, u, min(length(way)) AS steps
WHERE u[$sensor] <> s[$sensor]
WITH s, u, steps ORDER BY steps, u.name LIMIT 1
MATCH path = shortestPath((s)-[:TRANSITION*]->(u))
WHERE all(t IN relationships(path) WHERE t.tool IS NULL OR $tool IN ['', t.tool])
RETURN [t IN relationships(path) | t.action] AS plan, steps, u.name AS reaches,
       reduce(chance = 1.0, t IN relationships(path) | chance * t.probability) AS probability
