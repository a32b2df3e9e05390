// Transitions that nothing can undo: no path leads back from their target.
// States that can reach each other share a `component`.
// $world text: the world
// $object text = "state": an entity, or "state" for the whole state; toolscape turns it into $sensor,
//   the name of its State property. Only transitions that change it are listed
// $limit integer = 100: the most rows
MATCH (s:State {world: $world})-[t:TRANSITION]->(u:State)
WHERE s.component <> u.component AND s[$sensor] <> u[$sensor]
RETURN s.name AS state, t.action AS action, t.tool AS tool, u.name AS next_state,
       u.terminal AS terminal
ORDER BY state, action, next_state
LIMIT $limit
