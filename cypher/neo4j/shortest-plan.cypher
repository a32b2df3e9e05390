// A shortest plan that changes an object, with the chance that it goes as listed.
// $world text: the world
// $state text: the state's name
// $object text: an entity, or "state" for the whole state; toolscape turns it into $sensor,
//   the name of its State property
// $tool text = "": whose pairs may be used besides the agent's own, or "" for all
// $steps integer = 30: the longest plan to look for
MATCH (s:State {world: $world, name: $state})
MATCH path = SHORTEST 1 (s)-[t:TRANSITION WHERE t.tool IS NULL OR $tool IN ['', t.tool]]->+(u)
// Tests on the ends stay outside the search, which would otherwise try every longer path too.
WITH s, u, t, length(path) AS steps
WHERE u[$sensor] <> s[$sensor] AND steps <= $steps
RETURN [step IN t | step.action] AS plan, steps, u.name AS reaches,
       reduce(chance = 1.0, step IN t | chance * step.probability) AS probability
// Paths come breadth first. Sorting them would force a search of the whole world.
LIMIT 1
