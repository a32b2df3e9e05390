// How many transitions change an object, for each tool and action.
// $world text: the world
// $object text: an entity, or "state" for the whole state; toolscape turns it into $sensor,
//   the name of its State property
MATCH (s:State {world: $world})-[t:TRANSITION]->(u:State)
WHERE s[$sensor] <> u[$sensor]
RETURN coalesce(t.tool, 'body') AS tool, t.action AS action, count(*) AS transitions
ORDER BY tool, action
