// The states from which a tool gives the most control over an object.
// $world text: the world
// $tool text = "": a tool or body; each of these three may be left out if only one is stored
// $object text = "": the object
// $horizon integer = 0: the horizon; toolscape turns the three into $landscape, the name of a
//   State property (see the query `computed`)
// $limit integer = 10: the most rows
MATCH (l:Landscape {world: $world, property: $landscape}), (s:State {world: $world})
WHERE s[$landscape] IS NOT NULL
RETURN s.name AS state, s[$landscape] AS bits, l.estimate OR NOT l.complete AS estimate
ORDER BY bits DESC, state
LIMIT $limit
