// Where control peaks: states with more empowerment than some next state, and less than none.
// An agent that greedily climbs the landscape comes to rest in these.
// $world text: the world
// $tool text = "": a tool or body; each of these three may be left out if only one is stored
// $object text = "": the object
// $horizon integer = 0: the horizon; toolscape turns the three into $landscape, the name of a
//   State property (see the query `computed`)
// $limit integer = 10: the most rows
MATCH (s:State {world: $world})-[:TRANSITION]->(u:State)
WITH s.name AS state, s[$landscape] AS bits,
     max(u[$landscape]) AS highest, min(u[$landscape]) AS lowest
WHERE bits >= highest AND bits > lowest
MATCH (l:Landscape {world: $world, property: $landscape})
RETURN state, bits, l.estimate OR NOT l.complete AS estimate
ORDER BY bits DESC, state
LIMIT $limit
